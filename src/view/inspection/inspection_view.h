/* An inspection, for people and for scripts. */
#pragma once

#include <stdio.h>

#include "inspect/inspection.h"

/* `rows` limits each list; 0 is no limit. */
void inspection_print_text(const struct inspection *inspection, size_t rows, FILE *stream);

/* These take a process and then its descendants. Of like workers, the text shows only the worst. */
void inspection_print_family_text(const struct inspection *all, size_t count, size_t rows,
                                  FILE *stream);

/* `missing` are the descendants that could not be inspected. */
struct uninspected {
    int pid;
    const char *command, *reason;
};
void inspection_print_json(const struct inspection *all, size_t count,
                           const struct uninspected *missing, size_t missing_count, FILE *stream);

/* A type is a guess if most of its bytes are. */
static inline bool inspection_is_guess(const struct inspected_type *type)
{
    return type->guessed.bytes > type->all.bytes / 2;
}
