/* A bounded cursor over unwind tables. Reading past the end gives zeros and sets `failed`. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct dwarf_reader {
    const uint8_t *at, *end;
    bool failed;
};

static inline bool dwarf_reader_more(const struct dwarf_reader *reader)
{
    return !reader->failed && reader->at < reader->end;
}

/* Moves past `size` bytes, and returns a reader of them. */
static inline struct dwarf_reader dwarf_reader_take(struct dwarf_reader *reader, uint64_t size)
{
    const uint8_t *start = reader->at;
    if (__builtin_expect(size > (uint64_t)(reader->end - start), 0)) {
        *reader = (struct dwarf_reader){reader->end, reader->end, true};
        return *reader;
    }
    reader->at += size;
    return (struct dwarf_reader){start, reader->at, reader->failed};
}

static inline uint64_t dwarf_reader_unsigned(struct dwarf_reader *reader, unsigned size)
{
    uint64_t value = 0;
    struct dwarf_reader bytes = dwarf_reader_take(reader, size);
    if (bytes.at != bytes.end)
        memcpy(&value, bytes.at, size);
    return le64toh(value);
}

static inline int64_t dwarf_reader_signed(struct dwarf_reader *reader, unsigned size)
{
    unsigned spare = (64 - 8 * size) % 64;
    return (int64_t)(dwarf_reader_unsigned(reader, size) << spare) >> spare;
}

static inline uint64_t dwarf_reader_leb(struct dwarf_reader *reader, bool is_signed)
{
    uint64_t byte = dwarf_reader_unsigned(reader, 1), value = byte & 0x7f;
    unsigned shift = 7;
    for (; __builtin_expect(byte & 0x80, 0); shift += 7) {
        byte = dwarf_reader_unsigned(reader, 1);
        value |= shift < 64 ? (byte & 0x7f) << shift : 0;
    }
    return is_signed && byte & 0x40 && shift < 64 ? value | ~0UL << shift : value;
}

static inline uint64_t dwarf_reader_uleb(struct dwarf_reader *reader)
{
    return dwarf_reader_leb(reader, false);
}

static inline int64_t dwarf_reader_sleb(struct dwarf_reader *reader)
{
    return (int64_t)dwarf_reader_leb(reader, true);
}
