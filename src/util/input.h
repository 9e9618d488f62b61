/* The bytes of a file, of stdin or of a buffer, with a name for messages. */
#pragma once

#include <sys/stat.h>

#include "util/cursor.h"
#include "util/error.h"

/* An input may hold this much, after gzip is undone. */
#define INPUT_MAX_BYTES ((size_t)4 << 30)

/* Beyond the first INPUT_FREE_EXPANSION bytes, gzip may expand at most this many times. */
#define INPUT_MAX_EXPANSION 300
#define INPUT_FREE_EXPANSION ((size_t)128 << 20)

#define INPUT_HEAD_BYTES ((size_t)4 << 20)

struct input {
    const char *name;
    struct cursor bytes;
    char *owned;                       /* NULL when the bytes are borrowed. */
    size_t stored_size;                /* Before gzip was undone; 0 for a buffer. */
    size_t lines_skipped;              /* Those of the file that come before `bytes`. */
    struct known_stacks *known_stacks; /* Of the series that it belongs to; may be NULL. */
};

/* Reads all of `path`, or stdin for "-", and undoes gzip. If `wanted` is given and rejects the
 * first INPUT_HEAD_BYTES of a longer plain input, only those are returned, so that a core dump
 * passed by mistake is refused quickly. Errors name the file, and leave nothing to free. */
struct error *input_read(const char *path, bool (*wanted)(struct cursor head), struct input *input);

void input_free(struct input *input);

/* How messages call `path`. */
const char *input_name(const char *path);

/* Counts a file among the inputs, which no output may replace. input_read does it by itself. */
void input_protect(const char *path);

/* The name of the input that is this file, by whatever name or link; NULL if none is. */
const char *input_same_file(const struct stat *file);
