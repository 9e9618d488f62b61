/* The key=value fields of a snapshot's records, for the files that write them. */
#pragma once

#include "common/emit.h"
#include "common/units.h"

#include <string.h>

/* Go's pprof refuses lines of 64 KiB, and escaping may triple a value. */
enum { LONGEST_VALUE = 4096 };

/* What every site repeats is written with these, which are several times quicker than a format. */
static inline void write_key(struct emitter *out, const char *key)
{
    emit_text(out, " ");
    emit_text(out, key);
    emit_text(out, "=");
}

static inline void write_number(struct emitter *out, const char *before, unsigned __int128 value)
{
    emit_text(out, before);
    emit_decimal(out, value, 1);
}

static inline void write_escaped(struct emitter *out, const char *key, const char *text)
{
    write_key(out, key);
    for (const char *end = text + strnlen(text, LONGEST_VALUE);; text++) {
        const char *plain = text;
        while (text < end && (unsigned char)(*text - '!') <= '~' - '!' && *text != '%')
            text++;
        emit_bytes(out, plain, (size_t)(text - plain));
        if (text == end)
            return;
        unsigned char byte = (unsigned char)*text;
        char escape[] = {'%', "0123456789ABCDEF"[byte >> 4], "0123456789ABCDEF"[byte & 15]};
        emit_bytes(out, escape, sizeof escape);
    }
}

static inline void write_seconds(struct emitter *out, const char *key, uint64_t nanoseconds)
{
    const uint64_t second = NANOSECONDS_PER_SECOND;
    emit_format(out, " %s=%lu.%06lu", key, nanoseconds / second, nanoseconds % second / 1000);
}

static inline void write_list(struct emitter *out, const char *key, const uint64_t *values,
                              int count)
{
    while (count > 0 && !values[count - 1])
        count--;
    if (!count)
        return;
    write_key(out, key);
    emit_decimal(out, values[0], 1);
    for (int i = 1; i < count; i++)
        write_number(out, ",", values[i]);
}
