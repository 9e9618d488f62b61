#include "common/emit.h"

#include <endian.h>
#include <errno.h>

struct emitter emit_into(char *buffer, size_t size)
{
    return (struct emitter){.buffer = buffer, .capacity = size - 1};
}

bool emit_terminate(struct emitter *out)
{
    out->buffer[out->used] = '\0';
    return !out->error;
}

int emit_flush(struct emitter *out)
{
    if (!out->error && out->used)
        out->error = out->drain(out->context, out->buffer, out->used);
    out->used = 0;
    return out->error;
}

void emit_overflowing(struct emitter *out, const char *text, size_t length)
{
    for (;;) {
        size_t room = out->capacity - out->used, part = length < room ? length : room;
        memcpy(out->buffer + out->used, text, part);
        out->used += part;
        if (part == length)
            return;
        if (!out->drain) {
            out->error = ENAMETOOLONG;
            return;
        }
        emit_flush(out);
        text += part;
        length -= part;
    }
}

void emit_decimal(struct emitter *out, unsigned __int128 value, int min_digits)
{
    if (value < 10 && min_digits == 1) { /* most of a snapshot's numbers */
        emit_bytes(out, &"0123456789"[(int)value], 1);
        return;
    }
    char digits[40], *end = digits + sizeof digits, *first = end;
    for (; value >> 64; value /= 10)
        *--first = (char)('0' + (int)(value % 10));
    for (uint64_t rest = (uint64_t)value; rest || end - first < min_digits; rest /= 10)
        *--first = (char)('0' + rest % 10);
    emit_bytes(out, first, (size_t)(end - first));
}

void emit_hex(struct emitter *out, uint64_t value, int min_digits)
{
    char digits[40], *end = digits + sizeof digits, *first = end;
    for (; value || end - first < min_digits; value >>= 4)
        *--first = "0123456789abcdef"[value & 15];
    emit_bytes(out, first, (size_t)(end - first));
}

typedef uint64_t two_words __attribute__((vector_size(16)));
typedef int8_t sixteen_bytes __attribute__((vector_size(16)));

/* All sixteen hex digits at once, in the order of memory on a little-endian machine. */
static sixteen_bytes hex_digits(uint64_t value)
{
    const uint64_t bytes = htobe64(value);
    two_words spread = {(uint32_t)bytes, bytes >> 32};
    spread = (spread << 16 | spread) & 0x0000ffff0000ffffUL;
    spread = (spread << 8 | spread) & 0x00ff00ff00ff00ffUL;
    const sixteen_bytes digits =
        (sixteen_bytes)((spread << 8 | spread >> 4) & 0x0f0f0f0f0f0f0f0fUL);
    return digits + '0' + ((digits > 9) & ('a' - '9' - 1));
}

void emit_address(struct emitter *out, uint64_t address)
{
    static const char start[] = {' ', '0', 'x'};
    int zeros = __builtin_clzl(address | 1) / 4;
    const sixteen_bytes digits = hex_digits(address << 4 * zeros);
    size_t count = sizeof digits - (size_t)zeros;
    if (out->capacity - out->used < sizeof start + sizeof digits) {
        emit_bytes(out, start, sizeof start);
        emit_bytes(out, (const char *)&digits, count);
        return;
    }
    char *text = out->buffer + out->used;
    memcpy(text, start, sizeof start);
    memcpy(text + sizeof start, &digits, sizeof digits);
    out->used += sizeof start + count;
}

/* NOLINTBEGIN(clang-analyzer-valist.Uninitialized): it loses track of a va_list parameter */
void emit_format_list(struct emitter *out, const char *format, va_list arguments)
{
    for (;; format++) {
        const char *literal = format;
        while (*format && *format != '%')
            format++;
        if (format > literal)
            emit_bytes(out, literal, (size_t)(format - literal));
        if (!*format++)
            return;

        int width = 0;
        for (; *format >= '0' && *format <= '9'; format++)
            width = width * 10 + (*format - '0');
        width = width ? width : 1;
        size_t limit = SIZE_MAX / 2;
        if (*format == '.') {
            limit = (size_t)va_arg(arguments, int);
            format += 2;
        }

        if (*format == 's') {
            const char *text = va_arg(arguments, const char *);
            emit_bytes(out, text, strnlen(text, limit));
        } else if (*format == 'd') {
            int64_t value = va_arg(arguments, int);
            emit_bytes(out, "-", value < 0);
            emit_decimal(out, (uint64_t)(value < 0 ? -value : value), width);
        } else if (*format == 'u') {
            emit_decimal(out, va_arg(arguments, unsigned), width);
        } else {
            uint64_t value = va_arg(arguments, uint64_t);
            if (*++format == 'u')
                emit_decimal(out, value, width);
            else
                emit_hex(out, value, width);
        }
    }
}
/* NOLINTEND(clang-analyzer-valist.Uninitialized) */

void emit_format(struct emitter *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    emit_format_list(out, format, arguments);
    va_end(arguments);
}

bool emit_string(char *buffer, size_t size, const char *format, ...)
{
    struct emitter out = emit_into(buffer, size);
    va_list arguments;
    va_start(arguments, format);
    emit_format_list(&out, format, arguments);
    va_end(arguments);
    return emit_terminate(&out);
}
