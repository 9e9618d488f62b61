#include "codec/heap/fields.h"

#include <stdlib.h>
#include <string.h>

#include "util/intern.h"
#include "util/memory.h"

const char *fields_decode_text(struct cursor value)
{
    if (!memchr(value.at, '%', cursor_size(value)))
        return cursor_done(value) ? NULL : intern_cursor(value);
    char *text = memory_zeroed(cursor_size(value) + 1, 1), *out = text;
    while (!cursor_done(value)) {
        bool escaped = *value.at == '%' && cursor_size(value) >= 3 &&
                       cursor_hex_digit(value.at[1]) >= 0 && cursor_hex_digit(value.at[2]) >= 0;
        *out++ = escaped ? cursor_hex_digit(value.at[1]) * 16 + cursor_hex_digit(value.at[2])
                         : *value.at;
        value.at += escaped ? 3 : 1;
    }
    const char *decoded = intern_optional(text);
    free(text);
    return decoded;
}

/* The limits of these parsers keep sums and conversions to nanoseconds from overflowing. */
bool fields_parse_count(struct cursor value, int64_t *count)
{
    return cursor_signed(&value, count) && cursor_done(value) && *count >= 0 &&
           *count <= INT64_C(1) << 61;
}

static bool parse_real(struct cursor value, double most, double *real)
{
    return cursor_real(&value, real) && cursor_done(value) && *real >= 0 && *real <= most;
}

bool fields_parse_variance(struct cursor value, double *variance)
{
    return cursor_done(value) || parse_real(value, 1e60, variance);
}

bool fields_parse_address(struct cursor value, uint64_t *address)
{
    return cursor_hex(&value, address) && cursor_done(value);
}

static bool parse_field(enum field_type type, struct cursor value, void *target)
{
    switch (type) {
    case FIELD_COUNT:
        return fields_parse_count(value, target);
    case FIELD_SECONDS:
        return parse_real(value, 9e9, target);
    case FIELD_FLAG:
        *(bool *)target = cursor_equals(value, "1");
        return *(bool *)target || cursor_equals(value, "0");
    case FIELD_TEXT:
        *(const char **)target = fields_decode_text(value);
        return true;
    case FIELD_ADDRESS:
        return fields_parse_address(value, target);
    }
    return false;
}

bool fields_next(struct cursor *line, struct cursor *key, struct cursor *value)
{
    *value = cursor_word(line);
    bool found = !cursor_done(*value);
    *key = cursor_until(value, '=');
    return found;
}

struct error *fields_bad_value(const struct lines *lines, struct cursor key)
{
    return lines_error(lines, "the value of '%.*s' is malformed or out of range",
                       (int)cursor_size(key), key.at);
}

struct error *fields_read(const struct lines *lines, struct cursor record, struct cursor line,
                          const struct field *fields, void *target)
{
    for (struct cursor key, value; fields_next(&line, &key, &value);)
        for (const struct field *field = fields; field->key; field++)
            if (*key.at == *field->key && cursor_equals(key, field->key) &&
                cursor_equals(record, field->record) &&
                !parse_field(field->type, value, (char *)target + field->offset))
                return fields_bad_value(lines, key);
    return NULL;
}

uint8_t fields_find_name(struct cursor value, const char *const *names, uint8_t count,
                         uint8_t otherwise)
{
    for (uint8_t i = 0; i < count; i++)
        if (cursor_equals(value, names[i]))
            return i;
    return otherwise;
}
