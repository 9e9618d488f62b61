/* Gzipped snapshots. The header's comment repeats the snapshot's first lines, so that
 * series_store_peek can tell whose a file is without inflating it. */
#pragma once

#include "common/emit.h"

enum { GZIP_FIXED_HEADER_BYTES = 10, GZIP_WINDOW = 1 << 15, GZIP_HASH_BITS = 13, GZIP_WAYS = 4 };

/* `text` is the start of the snapshot. */
void gzip_write_header(struct emitter *out, const char *text, size_t length);
void gzip_write_trailer(struct emitter *out, uint32_t crc, uint64_t length);

static inline bool gzip_has_header(const char *bytes, size_t length)
{
    return length > GZIP_FIXED_HEADER_BYTES && memcmp(bytes, "\x1f\x8b", 2) == 0;
}

/* A compressor for the shim, which can load no library. It finds repeats and writes them in
 * deflate's fixed code (RFC 1951). Set `out` and zero the rest. */
struct gzip {
    struct emitter out;
    uint64_t length, bits;
    uint32_t bit_count, crc;
    uint32_t crc_table[256];
    uint16_t places[1 << GZIP_HASH_BITS][GZIP_WAYS]; /* in the present piece, latest first */
};

/* An emitter's drain, whose context is a struct gzip. Repeats are found only within one call. */
int gzip_drain(void *context, const char *text, size_t length);

/* Ends the stream, and returns the first error of `out`. */
int gzip_finish(struct gzip *gzip);
