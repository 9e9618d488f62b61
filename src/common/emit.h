/* Text output into a caller's buffer. It stands in for stdio, which allocates and takes locks. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct emitter {
    char *buffer;
    size_t capacity, used;
    /* Takes the text of a full buffer and returns 0 or an errno value. With no drain, text that
     * does not fit is lost and `error` is ENAMETOOLONG. */
    int (*drain)(void *context, const char *text, size_t length);
    void *context;
    int error; /* the first one; later text is discarded */
};

/* An emitter for one string of less than `size` bytes. */
struct emitter emit_into(char *buffer, size_t size);

/* Terminates the text of an emit_into emitter, and returns whether all of it fitted. */
bool emit_terminate(struct emitter *out);

/* emit_bytes for text that does not fit in what is left of the buffer. */
void emit_overflowing(struct emitter *out, const char *text, size_t length);

static inline void emit_bytes(struct emitter *out, const char *text, size_t length)
{
    size_t used = out->used;
    if (length > out->capacity - used) {
        emit_overflowing(out, text, length);
        return;
    }
    out->used = used + length;
    memcpy(out->buffer + used, text, length);
}

static inline void emit_text(struct emitter *out, const char *text)
{
    emit_bytes(out, text, strlen(text));
}

void emit_decimal(struct emitter *out, unsigned __int128 value, int min_digits);
void emit_hex(struct emitter *out, uint64_t value, int min_digits);

/* " 0x" and hex digits. Addresses are most of a snapshot, so this is made quick. */
void emit_address(struct emitter *out, uint64_t address);

/* Knows %s, %.*s, %d and %u, and %lu and %lx for 64 bits; numbers take a zero-padded width. */
void emit_format(struct emitter *out, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void emit_format_list(struct emitter *out, const char *format, va_list arguments);

/* Formats one string, and returns whether it fitted. */
bool emit_string(char *buffer, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Drains what is left, and returns the first error. */
int emit_flush(struct emitter *out);
