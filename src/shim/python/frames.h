/* Reads the calling thread's Python frames out of the interpreter's memory, innermost first. It
 * needs no GIL: only this thread changes them, and they keep their code objects alive. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { FRAMES_KNOWN_PAGES = 16 };

struct frames {
    uintptr_t frame, cframe; /* the next to read, or 0 */
    bool is_interrupted, has_gaps;
    uintptr_t readable[FRAMES_KNOWN_PAGES];
};

/* A signal can come while a frame is half made, so if the thread `is_interrupted` every address is
 * probed before it is read. Returns false if there are no frames. */
bool frames_open(struct frames *frames, bool is_interrupted);

/* The frames that one call of the evaluator runs form a group. Returns how many are in the next, or
 * 0 at the end. `*anchor` is an address in that call's native frame, or 0 before Python 3.11. */
unsigned frames_next_group(struct frames *frames, uintptr_t *anchor);

/* Takes the next frame and returns its id (names.h). The id is 0 for a frame that Python's own
 * tracebacks leave out or that cannot be read. It is also 0 if the frame cannot be stored, which
 * sets `has_gaps`. */
uint32_t frames_take(struct frames *frames);
