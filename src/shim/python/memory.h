/* Reads the interpreter's memory for a walk of frames, as carefully as the occasion needs. */
#pragma once

#include "shim/base/tuning.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum memory_care {
    /* The thread's own frames, in a call: only it changes them, and they keep their code alive. */
    MEMORY_DIRECT,
    /* Its own in a signal handler, where a frame may be half made. Each page is probed first. */
    MEMORY_PROBED,
    /* Those of a thread that may wake and unmap them. The kernel copies them. Only one thread at a
     * time may read so. */
    MEMORY_COPIED,
};

enum { MEMORY_KNOWN_PAGES = 16, MEMORY_PAGE = 4096 /* no system has smaller ones */ };

struct memory {
    enum memory_care care;
    uintptr_t readable[MEMORY_KNOWN_PAGES];
};

/* A copy lasts until the next read for the same use. */
enum memory_use { MEMORY_MEMBER, MEMORY_FUNCTION, MEMORY_FILE, MEMORY_LINES };

void memory_open(struct memory *memory, enum memory_care care);
const void *memory_read_carefully(struct memory *memory, uintptr_t start, size_t size,
                                  enum memory_use use);

/* Where the bytes may be read, or NULL. */
static inline const void *memory_read(struct memory *memory, uintptr_t start, size_t size,
                                      enum memory_use use)
{
    return (intptr_t)start < MEMORY_PAGE ? NULL
           : LIKELY(memory->care == MEMORY_DIRECT)
               ? (const void *)start
               : memory_read_carefully(memory, start, size, use);
}

/* A member of up to 8 bytes, or 0 if it cannot be read. */
static inline uint64_t memory_member(struct memory *memory, uintptr_t object, size_t offset,
                                     size_t size)
{
    uint64_t value = 0;
    const void *place = object ? memory_read(memory, object + offset, size, MEMORY_MEMBER) : NULL;
    if (place)
        memcpy(&value, place, size);
    return value;
}
