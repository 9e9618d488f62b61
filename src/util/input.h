/* The bytes of a file, of stdin or of a buffer, with a name for messages. */
#pragma once

#include <sys/stat.h>

#include "util/cursor.h"
#include "util/error.h"

/* An input may hold this much, once it is unpacked. */
#define INPUT_MAX_BYTES ((size_t)4 << 30)

/* Beyond the first INPUT_FREE_EXPANSION bytes, gzip or zstd may expand at most this many times. */
#define INPUT_MAX_EXPANSION 300
#define INPUT_FREE_EXPANSION ((size_t)128 << 20)

#define INPUT_HEAD_BYTES ((size_t)4 << 20)

struct input {
    const char *name;
    struct cursor bytes;
    char *owned;                       /* NULL when the bytes are borrowed. */
    size_t stored_size;                /* Before it was unpacked; 0 for a buffer. */
    size_t lines_skipped;              /* Those of the file that come before `bytes`. */
    struct known_stacks *known_stacks; /* Of the series that it belongs to; may be NULL. */
    struct unpacker *pieces;           /* Private. */
};

/* How much of a long input is needed, to judge by its first INPUT_HEAD_BYTES. */
enum input_need {
    INPUT_HEAD,   /* No more, so that a core dump passed by mistake is refused quickly. */
    INPUT_PIECES, /* All, but not at once. A packed file then has no limit to its expansion. */
    INPUT_WHOLE,
};

/* Reads `path`, or stdin for "-", and undoes gzip or zstd. Without `need_of` it reads all. Errors
 * name the file, and leave nothing to free. */
struct error *input_read(const char *path, enum input_need (*need_of)(struct cursor head),
                         struct input *input);

/* From now on, input_read gives these bytes for `name`, which is no file's. It takes them over. */
void input_provide(const char *name, char *bytes, size_t size);

/* After INPUT_PIECES, `bytes` may be only the first piece. This gives the next in its place, which
 * is empty at the end. Pieces end with whole lines. */
struct error *input_next_piece(const struct input *input, struct cursor *piece);

void input_free(struct input *input);

/* How messages call `path`. */
const char *input_name(const char *path);

/* Counts a file among the inputs, which no output may replace. input_read does it by itself. */
void input_protect(const char *path);

/* The name of the input that is this file, by whatever name or link; NULL if none is. */
const char *input_same_file(const struct stat *file);
