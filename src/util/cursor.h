/* A bounds-checked view of bytes, for parsers. A function that returns false has consumed nothing.
 * Blanks are spaces and tabs, and nothing skips them unless it says so. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const char *at, *end;
};

static inline size_t cursor_size(struct cursor cursor)
{
    return cursor.end - cursor.at;
}

static inline bool cursor_done(struct cursor cursor)
{
    return cursor.at == cursor.end;
}

static inline bool cursor_take_byte(struct cursor *cursor, char byte)
{
    if (cursor_done(*cursor) || *cursor->at != byte)
        return false;
    cursor->at++;
    return true;
}

static inline void cursor_skip_blanks(struct cursor *cursor)
{
    while (cursor->at < cursor->end && (*cursor->at == ' ' || *cursor->at == '\t'))
        cursor->at++;
}

/* Inline, so that a literal costs a comparison or two. */
static inline bool cursor_equals(struct cursor cursor, const char *text)
{
    const size_t size = strlen(text);
    return cursor_size(cursor) == size && (!size || memcmp(cursor.at, text, size) == 0);
}

struct cursor cursor_of(const char *text);

/* Drops blanks at both ends. */
struct cursor cursor_trim(struct cursor cursor);

bool cursor_take(struct cursor *cursor, const char *prefix);
bool cursor_take_bytes(struct cursor *cursor, void *out, size_t size);

/* Skips blanks, then takes everything up to the next blank. The word is empty at the end. */
struct cursor cursor_word(struct cursor *cursor);

/* The same two from the other end. */
bool cursor_drop_suffix(struct cursor *cursor, const char *suffix);
struct cursor cursor_last_word(struct cursor *cursor);

/* Leaves the file of "file:12" or "file:12:5" and returns the line; 0 if there is none. */
uint32_t cursor_drop_line_number(struct cursor *cursor);

/* Takes everything before `separator`, or all that is left, and drops the separator. */
struct cursor cursor_until(struct cursor *cursor, char separator);

/* Numbers. Each fails on overflow. Hex may be of either case, with or without "0x". */
bool cursor_unsigned(struct cursor *cursor, uint64_t *out);
bool cursor_signed(struct cursor *cursor, int64_t *out);
bool cursor_hex(struct cursor *cursor, uint64_t *out);
bool cursor_real(struct cursor *cursor, double *out);

/* The value of a hex digit, or -1. */
int cursor_hex_digit(char digit);
