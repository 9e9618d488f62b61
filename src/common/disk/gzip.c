#include "common/disk/gzip.h"

#include <endian.h>

enum { SHORTEST_MATCH = 4, LONGEST_MATCH = 257, END_OF_BLOCK = 256, LONGEST_PIECE = 1 << 16 };

static const char *line_end(const char *text, const char *end)
{
    while (text < end && *text++ != '\n')
        continue;
    return text;
}

void gzip_write_header(struct emitter *out, const char *text, size_t length)
{
    /* The magic number, deflate, "has a comment", no time, and Unix. */
    emit_bytes(out, "\x1f\x8b\x08\x10\0\0\0\0\0\x03", GZIP_FIXED_HEADER_BYTES);
    static const char PEAK[] = "# peak ";
    const char *end = text + length, *line = line_end(line_end(text, end), end);
    emit_bytes(out, text, (size_t)(line - text));
    for (; (size_t)(end - line) > strlen(PEAK) && *line == '#'; line = line_end(line, end)) {
        if (memcmp(line, PEAK, strlen(PEAK)) == 0) {
            emit_bytes(out, line, (size_t)(line_end(line, end) - line));
            break;
        }
    }
    emit_bytes(out, "", 1);
}

void gzip_write_trailer(struct emitter *out, uint32_t crc, uint64_t length)
{
    const uint32_t words[] = {htole32(crc), htole32((uint32_t)length)};
    emit_bytes(out, (const char *)words, sizeof words);
}

static inline void put_bits(struct gzip *gzip, uint32_t value, uint32_t count)
{
    gzip->bits |= (uint64_t)value << gzip->bit_count;
    gzip->bit_count += count;
    if (gzip->bit_count >= 32) {
        const uint32_t word = htole32((uint32_t)gzip->bits);
        emit_bytes(&gzip->out, (const char *)&word, sizeof word);
        gzip->bits >>= 32;
        gzip->bit_count -= 32;
    }
}

/* Unlike numbers, Huffman codes go out from their highest bit. */
static inline void put_code(struct gzip *gzip, uint32_t code, uint32_t count)
{
    code = (code & 0x5555) << 1 | (code >> 1 & 0x5555);
    code = (code & 0x3333) << 2 | (code >> 2 & 0x3333);
    code = (code & 0x0f0f) << 4 | (code >> 4 & 0x0f0f);
    put_bits(gzip, (uint32_t)__builtin_bswap16((uint16_t)code) >> (16 - count), count);
}

static inline void put_symbol(struct gzip *gzip, uint32_t symbol)
{
    if (symbol < 144)
        put_code(gzip, 0x30 + symbol, 8);
    else if (symbol < 256)
        put_code(gzip, 0x190 + symbol - 144, 9);
    else if (symbol < 280)
        put_code(gzip, symbol - 256, 7);
    else
        put_code(gzip, 0xc0 + symbol - 280, 8);
}

/* The symbols give a length's three highest bits and a distance's two. The rest follow as is. */
static void put_match(struct gzip *gzip, uint32_t length, uint32_t distance)
{
    length -= 3;
    uint32_t low = 29 - (uint32_t)__builtin_clz(length | 4);
    put_symbol(gzip, 257 + 4 * low + (length >> low));
    put_bits(gzip, length & ((1U << low) - 1), low);
    distance -= 1;
    low = 30 - (uint32_t)__builtin_clz(distance | 2);
    put_code(gzip, 2 * low + (distance >> low), 5);
    put_bits(gzip, distance & ((1U << low) - 1), low);
}

/* The earlier places of the 8 bytes at `at`, by their hash. Some may be stale. */
static inline uint16_t *places_of(struct gzip *gzip, const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return gzip->places[word * 0x9e3779b97f4a7c15UL >> (64 - GZIP_HASH_BITS)];
}

static inline void note_place(uint16_t *places, uint32_t place)
{
    for (int way = GZIP_WAYS - 1; way > 0; way--)
        places[way] = places[way - 1];
    places[0] = (uint16_t)place;
}

static void compress_piece(struct gzip *gzip, const uint8_t *text, uint32_t length)
{
    uint32_t at = 0;
    while (at + sizeof(uint64_t) <= length) {
        uint16_t *places = places_of(gzip, text + at);
        uint32_t most = length - at < LONGEST_MATCH ? length - at : LONGEST_MATCH;
        uint32_t best = 0, distance = 0;
        for (int way = 0; way < GZIP_WAYS; way++) {
            uint32_t from = places[way], same = 0;
            if (from >= at || at - from > GZIP_WINDOW)
                continue;
            while (same < most && text[from + same] == text[at + same])
                same++;
            if (same > best) {
                best = same;
                distance = at - from;
            }
        }
        note_place(places, at);
        if (best < SHORTEST_MATCH) {
            put_symbol(gzip, text[at++]);
            continue;
        }
        put_match(gzip, best, distance);
        /* Addresses and keys follow blanks, so that is where repeats begin. */
        for (uint32_t end = at + best; ++at < end;)
            if (text[at] == ' ' && at + sizeof(uint64_t) <= length)
                note_place(places_of(gzip, text + at), at);
    }
    while (at < length)
        put_symbol(gzip, text[at++]);
}

static void begin(struct gzip *gzip, const char *text, size_t length)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        gzip->crc_table[byte] = crc;
    }
    gzip->crc = UINT32_MAX;
    gzip_write_header(&gzip->out, text, length);
    put_bits(gzip, 3, 3); /* the last block, in the fixed code */
}

int gzip_drain(void *context, const char *text, size_t length)
{
    struct gzip *gzip = context;
    const uint8_t *bytes = (const uint8_t *)text;
    if (!gzip->length)
        begin(gzip, text, length);
    gzip->length += length;
    uint32_t crc = gzip->crc;
    for (size_t i = 0; i < length; i++)
        crc = crc >> 8 ^ gzip->crc_table[(crc ^ bytes[i]) & 255];
    gzip->crc = crc;
    for (size_t done = 0; done < length; done += LONGEST_PIECE)
        compress_piece(gzip, bytes + done,
                       length - done < LONGEST_PIECE ? (uint32_t)(length - done) : LONGEST_PIECE);
    return gzip->out.error;
}

int gzip_finish(struct gzip *gzip)
{
    put_symbol(gzip, END_OF_BLOCK);
    const uint64_t rest = htole64(gzip->bits);
    emit_bytes(&gzip->out, (const char *)&rest, (gzip->bit_count + 7) / 8);
    gzip_write_trailer(&gzip->out, ~gzip->crc, gzip->length);
    return emit_flush(&gzip->out);
}
