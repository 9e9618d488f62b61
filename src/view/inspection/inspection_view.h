/* An inspection, for people and for scripts. */
#pragma once

#include <stdio.h>

#include "inspect/inspection.h"

/* `rows` limits each list; 0 is no limit. */
void inspection_print_text(const struct inspection *inspection, size_t rows, FILE *stream);
void inspection_print_json(const struct inspection *inspection, FILE *stream);

/* A type is a guess if most of its bytes are. */
static inline bool inspection_is_guess(const struct inspected_type *type)
{
    return type->guessed.bytes > type->all.bytes / 2;
}
