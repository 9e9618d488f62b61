/* What the hooks of mmap and its kin do. Every call is recorded, in whole pages but for the break.
 */
#pragma once

#include "shim/loader/next.h"

#include <stdarg.h>

struct mapping_call {
    void *real;
    uintptr_t caller;
    const void *origin; /* the hook's frame */
};

/* For the hook itself. Since it lies in the hook's frame, the call cannot become a jump. */
#define MAPPING_CALL(real)                                                                         \
    (&(struct mapping_call){real, (uintptr_t)__builtin_return_address(0),                          \
                            __builtin_frame_address(0)})

void *mappings_map(const struct mapping_call *call, void *hint, size_t length, int protection,
                   int flags, int file, off_t offset);
int mappings_unmap(__typeof__(next.munmap) real, void *start, size_t length);
void *mappings_remap(const struct mapping_call *call, void *old, size_t old_length, size_t length,
                     int flags, va_list rest);
void *mappings_move_break(const struct mapping_call *call, intptr_t change);
int mappings_set_break(const struct mapping_call *call, void *end);

/* Defines hooks with the signatures of mmap, munmap, mremap and sbrk. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations */
#define MMAP_HOOK(linkage, name, real)                                                             \
    linkage void *name(void *hint, size_t length, int protection, int flags, int file,             \
                       off_t offset)                                                               \
    {                                                                                              \
        PROLOGUE_OF_##linkage;                                                                     \
        return mappings_map(MAPPING_CALL(real), hint, length, protection, flags, file, offset);    \
    }

#define MUNMAP_HOOK(linkage, name, real)                                                           \
    linkage int name(void *start, size_t length)                                                   \
    {                                                                                              \
        PROLOGUE_OF_##linkage;                                                                     \
        return mappings_unmap(real, start, length);                                                \
    }

#define MREMAP_HOOK(linkage, name, real)                                                           \
    linkage void *name(void *old, size_t old_length, size_t length, int flags, ...)                \
    {                                                                                              \
        PROLOGUE_OF_##linkage;                                                                     \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        void *start = mappings_remap(MAPPING_CALL(real), old, old_length, length, flags, rest);    \
        va_end(rest);                                                                              \
        return start;                                                                              \
    }

#define SBRK_HOOK(linkage, name, real)                                                             \
    linkage void *name(intptr_t change)                                                            \
    {                                                                                              \
        PROLOGUE_OF_##linkage;                                                                     \
        return mappings_move_break(MAPPING_CALL(real), change);                                    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
