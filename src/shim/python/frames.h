/* Reads a thread's Python frames out of the interpreter's memory, innermost first. It needs no GIL.
 */
#pragma once

#include "shim/python/memory.h"
#include "shim/stack/frame.h"

struct frames {
    uintptr_t frame, cframe; /* the next to read, or 0 */
    bool has_gaps;
    struct memory memory;
};

/* For `sleeper`, or if that is NULL the calling thread. Returns false if there are no frames. */
bool frames_open(struct frames *frames, enum memory_care care, struct sleeper *sleeper);

/* The frames that one call of the evaluator runs form a group. Returns how many are in the next, or
 * 0 at the end. `*anchor` is an address in that call's native frame, or 0 before Python 3.11. */
unsigned frames_next_group(struct frames *frames, uintptr_t *anchor);

/* Takes the next frame and returns its id (script_names.h). The id is 0 for a frame that Python's
 * own tracebacks leave out or that cannot be read. It is also 0 if the frame cannot be stored,
 * which sets `has_gaps`. */
uint32_t frames_take(struct frames *frames);

/* Mixes the ids of the calling thread's frames into `key`: `most` of them, or until `most_named`
 * have not been 0. */
uint64_t frames_hash(uint64_t key, unsigned most_named, unsigned most);
