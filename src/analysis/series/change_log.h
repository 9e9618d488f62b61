/* A few numbers over the points of a series, stored as their changes, a few bytes apiece. All are 0
 * before the first change. A zeroed log is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/vector.h"

enum { CHANGE_LOG_MOST_FIELDS = 20 };

struct change_log {
    VECTOR(uint8_t) bytes;
    uint32_t point, count; /* Of the last change, and of all of them. */
};

/* A value that a log can hold, and whose differences cannot overflow. */
static inline int64_t change_log_bounded(double value)
{
    return value < 0x1p61 ? (int64_t)value : INT64_C(1) << 61;
}

/* Notes the values `now` at a point after the last one noted. `before` holds the values that were
 * last noted, and is brought up to date. */
void change_log_add(struct change_log *log, uint32_t point, int64_t *before, const int64_t *now,
                    size_t field_count);

struct change_reader {
    const uint8_t *at, *end;
    size_t next; /* The point of the change that is yet to be read; SIZE_MAX after the last. */
    int64_t values[CHANGE_LOG_MOST_FIELDS];
};

struct change_reader change_log_read(const struct change_log *log);

/* Moves `values` on to those at `point`. */
void change_log_advance(struct change_reader *reader, size_t point);
