/* Finds the line of an instruction in a code object's table, in any version's format. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct line_table {
    const uint8_t *at, *end;
    int first_line;
};

/* `position` is in bytes, and negative before the first instruction. Returns 0 for no line. */
uint32_t line_table_find(struct line_table table, unsigned minor, int64_t position);
