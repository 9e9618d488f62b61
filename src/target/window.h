/* Reads a target's memory a large piece at a time, and passes over what was never written. */
#pragma once

#include "target/target.h"

/* Set `target`, and zero the rest. */
struct window {
    struct target *target;
    bool is_scattered; /* reads will not come in order of address, so none reads ahead */
    uintptr_t *words;
    struct span held;
};

struct window_piece {
    uintptr_t address;
    const uintptr_t *words; /* valid until the window's next use */
    size_t count;
};

/* Moves the window to the first written part of `*rest`, and the start of `*rest` with it. */
bool window_move(struct window *window, struct span *rest);

/* Takes the next whole words from the front of `*rest`. False once there are none. */
static inline bool window_next(struct window *window, struct span *rest, struct window_piece *piece)
{
    *rest = (struct span){(rest->start + 7) & -8UL, rest->end & -8UL};
    if (span_is_empty(*rest) ||
        (!span_holds(window->held, rest->start) && !window_move(window, rest)))
        return false;
    struct span part = span_overlap(*rest, window->held);
    *piece = (struct window_piece){
        part.start, window->words + (part.start - window->held.start) / 8, span_size(part) / 8};
    rest->start = part.end;
    return true;
}

/* Copies whole words. What was never written, or cannot be read, comes out as 0. */
void window_copy(struct window *window, uintptr_t address, void *buffer, size_t size);

/* Makes the next read a fresh one. */
static inline void window_forget(struct window *window)
{
    window->held = (struct span){0, 0};
}
