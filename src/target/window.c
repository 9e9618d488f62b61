#include "target/window.h"

#include <string.h>

/* Small enough to stay in the processor's cache between the kernel's copy and our reading. */
enum { WINDOW_SIZE = 128 << 10 };

bool window_move(struct window *window, struct span *rest)
{
    struct target *target = window->target;
    window_forget(window);
    window->words = window->words ?: scratch_get(target->scratch, WINDOW_SIZE);
    while (window->words && !span_is_empty(*rest)) {
        if (target->yield)
            target->yield(target->owner);
        if (target->is_gone)
            break;
        struct span wanted = *rest;
        if (!window->is_scattered && span_size(wanted) < WINDOW_SIZE)
            wanted.end = wanted.start + WINDOW_SIZE;
        struct span written = target->methods->first_written(target, wanted, WINDOW_SIZE);
        if (span_is_empty(written) || written.start >= rest->end)
            break;
        size_t size = span_size(written) < WINDOW_SIZE ? span_size(written) : WINDOW_SIZE;
        size = target->methods->read(target, written.start, window->words, size) & -8UL;
        if (size) {
            window->held = (struct span){written.start, written.start + size};
            rest->start = written.start;
            return true;
        }
        rest->start = (written.start | (target->page_size - 1)) + 1;
    }
    return false;
}

void window_copy(struct window *window, uintptr_t address, void *buffer, size_t size)
{
    struct span rest = {address, address + size};
    size_t done = 0;
    for (struct window_piece piece; window_next(window, &rest, &piece);) {
        memset((char *)buffer + done, 0, piece.address - address - done);
        memcpy((char *)buffer + (piece.address - address), piece.words, piece.count * 8);
        done = rest.start - address;
    }
    memset((char *)buffer + done, 0, size - done);
}
