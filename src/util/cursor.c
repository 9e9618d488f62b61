#include "util/cursor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

struct cursor cursor_of(const char *text)
{
    return (struct cursor){text, text + strlen(text)};
}

struct cursor cursor_trim(struct cursor cursor)
{
    cursor_skip_blanks(&cursor);
    while (!cursor_done(cursor) && is_blank(cursor.end[-1]))
        cursor.end--;
    return cursor;
}

bool cursor_take(struct cursor *cursor, const char *prefix)
{
    const char *at = cursor->at;
    for (; *prefix; prefix++, at++)
        if (at == cursor->end || *at != *prefix)
            return false;
    cursor->at = at;
    return true;
}

bool cursor_take_bytes(struct cursor *cursor, void *out, size_t size)
{
    if (cursor_size(*cursor) < size)
        return false;
    memcpy(out, cursor->at, size);
    cursor->at += size;
    return true;
}

struct cursor cursor_word(struct cursor *cursor)
{
    cursor_skip_blanks(cursor);
    struct cursor word = {cursor->at, cursor->at};
    while (word.end < cursor->end && !is_blank(*word.end))
        word.end++;
    cursor->at = word.end;
    return word;
}

bool cursor_drop_suffix(struct cursor *cursor, const char *suffix)
{
    size_t size = strlen(suffix);
    if (cursor_size(*cursor) < size || memcmp(cursor->end - size, suffix, size) != 0)
        return false;
    cursor->end -= size;
    return true;
}

struct cursor cursor_last_word(struct cursor *cursor)
{
    while (!cursor_done(*cursor) && is_blank(cursor->end[-1]))
        cursor->end--;
    struct cursor word = {cursor->end, cursor->end};
    while (word.at > cursor->at && !is_blank(word.at[-1]))
        word.at--;
    cursor->end = word.at;
    return word;
}

uint32_t cursor_drop_line_number(struct cursor *cursor)
{
    uint64_t line = 0;
    for (int part = 0; part < 2 && !cursor_done(*cursor); part++) {
        const char *colon = memrchr(cursor->at, ':', cursor_size(*cursor));
        struct cursor digits = {colon ? colon + 1 : cursor->end, cursor->end};
        uint64_t number;
        if (!colon || !cursor_unsigned(&digits, &number) || !cursor_done(digits) ||
            number > UINT32_MAX)
            break;
        cursor->end = colon;
        line = number;
    }
    return line;
}

struct cursor cursor_until(struct cursor *cursor, char separator)
{
    if (cursor_done(*cursor))
        return *cursor;
    const char *found = memchr(cursor->at, separator, cursor_size(*cursor));
    struct cursor part = {cursor->at, found ? found : cursor->end};
    cursor->at = found ? found + 1 : cursor->end;
    return part;
}

bool cursor_unsigned(struct cursor *cursor, uint64_t *out)
{
    const char *at = cursor->at;
    uint64_t value = 0;
    for (; at < cursor->end && *at >= '0' && *at <= '9'; at++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *at - '0', &value))
            return false;
    if (at == cursor->at)
        return false;
    cursor->at = at;
    *out = value;
    return true;
}

bool cursor_signed(struct cursor *cursor, int64_t *out)
{
    struct cursor rest = *cursor;
    bool negative = cursor_take_byte(&rest, '-');
    uint64_t magnitude;
    if (!cursor_unsigned(&rest, &magnitude) || magnitude > INT64_MAX)
        return false;
    *cursor = rest;
    *out = negative ? -(int64_t)magnitude : (int64_t)magnitude;
    return true;
}

int cursor_hex_digit(char digit)
{
    /* A table, because addresses mix digits and letters too evenly for branch prediction. */
    static const unsigned char plus_one[256] = {
        ['0'] = 1, 2,  3,  4,  5,  6,          7,  8,  9,  10, ['A'] = 11,
        12,        13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16,
    };
    return plus_one[(unsigned char)digit] - 1;
}

bool cursor_hex(struct cursor *cursor, uint64_t *out)
{
    const char *start = cursor->at, *end = cursor->end;
    if (end - start > 2 && start[0] == '0' && (start[1] == 'x' || start[1] == 'X'))
        start += 2;
    const char *at = start;
    uint64_t value = 0;
    for (int digit; at < end && (digit = cursor_hex_digit(*at)) >= 0; at++) {
        if (value >> 60)
            return false;
        value = value << 4 | digit;
    }
    if (at == start)
        return false;
    cursor->at = at;
    *out = value;
    return true;
}

bool cursor_real(struct cursor *cursor, double *out)
{
    /* Most are whole numbers that fill the cursor, and strtod is slow. */
    struct cursor rest = *cursor;
    uint64_t whole;
    if (cursor_unsigned(&rest, &whole) && cursor_done(rest)) {
        *cursor = rest;
        *out = (double)whole;
        return true;
    }
    char text[80] = {0}, *end;
    for (size_t i = 0; i < sizeof(text) - 1 && i < cursor_size(*cursor); i++) {
        if (!strchr("0123456789+-.eE", cursor->at[i]))
            break;
        text[i] = cursor->at[i];
    }
    double value = strtod(text, &end);
    if (end == text || !isfinite(value))
        return false;
    cursor->at += end - text;
    *out = value;
    return true;
}
