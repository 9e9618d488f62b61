#include "util/input.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "util/keyset.h"

enum { FIRST_BUFFER = 1 << 16, ZLIB_STEP = 1 << 24 };

struct buffer {
    char *bytes;
    size_t size, capacity;
};

static size_t smaller(size_t left, size_t right)
{
    return left < right ? left : right;
}

/* Returns the room left, which is never 0. */
static size_t make_room(struct buffer *buffer, size_t expected)
{
    if (buffer->size == buffer->capacity) {
        buffer->capacity = expected > 2 * buffer->capacity ? expected : 2 * buffer->capacity;
        buffer->bytes = memory_resize(buffer->bytes, buffer->capacity, 1);
    }
    return buffer->capacity - buffer->size;
}

static struct cursor contents(const struct buffer *buffer)
{
    return (struct cursor){buffer->bytes, buffer->bytes + buffer->size};
}

static bool is_gzip(struct cursor bytes)
{
    return cursor_take(&bytes, "\x1f\x8b");
}

static struct error *too_large(void)
{
    return error_new("the input is over the limit of %zu GiB", INPUT_MAX_BYTES >> 30);
}

/* Reads until the end, or until the buffer holds `most` bytes. */
static struct error *read_until(int descriptor, size_t most, size_t expected, struct buffer *buffer)
{
    while (buffer->size < most) {
        size_t room = smaller(make_room(buffer, smaller(expected, most)), most - buffer->size);
        ssize_t got = read(descriptor, buffer->bytes + buffer->size, room);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return error_new("%s", strerror(errno));
        buffer->size += got > 0 ? got : 0;
    }
    return NULL;
}

static struct error *read_all(int descriptor, bool (*wanted)(struct cursor), struct buffer *buffer)
{
    struct stat status;
    size_t size = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
    if (size > INPUT_MAX_BYTES)
        return too_large();
    TRY(read_until(descriptor, INPUT_HEAD_BYTES, size + FIRST_BUFFER, buffer));
    if (buffer->size < INPUT_HEAD_BYTES)
        return NULL;
    if (wanted && !is_gzip(contents(buffer)) && !wanted(contents(buffer)))
        return NULL;
    TRY(read_until(descriptor, INPUT_MAX_BYTES + 1, size + FIRST_BUFFER, buffer));
    return buffer->size > INPUT_MAX_BYTES ? too_large() : NULL;
}

static struct error *inflate_members(z_stream *stream, struct cursor packed, struct buffer *plain)
{
    const char *start = packed.at;
    for (;;) {
        stream->avail_out = smaller(make_room(plain, FIRST_BUFFER), ZLIB_STEP);
        stream->next_out = (Bytef *)plain->bytes + plain->size;
        stream->avail_in = smaller(cursor_size(packed), ZLIB_STEP);
        stream->next_in = (const Bytef *)packed.at;
        int result = inflate(stream, Z_NO_FLUSH);
        packed.at = (const char *)stream->next_in;
        plain->size = (char *)stream->next_out - plain->bytes;
        if (plain->size > INPUT_MAX_BYTES)
            return too_large();
        if (plain->size > INPUT_FREE_EXPANSION + (size_t)(packed.at - start) * INPUT_MAX_EXPANSION)
            return error_new("the gzip data expands over %d times; if it is a real profile, "
                             "gunzip it first",
                             INPUT_MAX_EXPANSION);
        if (result == Z_STREAM_END && !is_gzip(packed))
            return NULL;
        if (result == Z_STREAM_END)
            inflateReset(stream);
        else if (result == Z_BUF_ERROR)
            return error_new("the file is cut: it ends inside its gzip data");
        else if (result == Z_MEM_ERROR)
            memory_exhausted();
        else if (result != Z_OK)
            return error_new("the gzip data is damaged (%s)", stream->msg ?: zError(result));
    }
}

/* libdeflate is about three times as fast as zlib, but must know the size beforehand, and explains
 * no failure. So it gets the usual file: one sound member, whose last four bytes tell its size. */
static bool gunzip_at_once(struct buffer *buffer)
{
    uint32_t size;
    if (buffer->size < sizeof(size))
        return false;
    memcpy(&size, buffer->bytes + buffer->size - sizeof(size), sizeof(size));
    size = le32toh(size);
    if (size > INPUT_FREE_EXPANSION)
        return false;
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        memory_exhausted();
    struct buffer plain = {memory_resize(NULL, size, 1), size, size};
    size_t used = 0;
    bool is_whole =
        libdeflate_gzip_decompress_ex(decompressor, buffer->bytes, buffer->size, plain.bytes, size,
                                      &used, NULL) == LIBDEFLATE_SUCCESS &&
        used == buffer->size;
    libdeflate_free_decompressor(decompressor);
    free(is_whole ? buffer->bytes : plain.bytes);
    if (is_whole)
        *buffer = plain;
    return is_whole;
}

static struct error *gunzip(struct buffer *buffer)
{
    if (gunzip_at_once(buffer))
        return NULL;
    z_stream stream = {0};
    if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK)
        memory_exhausted();
    struct buffer plain = {0};
    struct error *error = inflate_members(&stream, contents(buffer), &plain);
    inflateEnd(&stream);
    free(buffer->bytes);
    *buffer = plain;
    return error;
}

/* Paths, since the inode of a file that was removed may be given to a new one. */
static struct keyset protected_paths;

void input_protect(const char *path)
{
    keyset_add(&protected_paths, path, strlen(path));
}

const char *input_same_file(const struct stat *file)
{
    for (size_t i = 0; S_ISREG(file->st_mode) && i < protected_paths.keys.count; i++) {
        const char *path = protected_paths.keys.items[i].bytes;
        struct stat status;
        if ((strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(path, &status)) == 0 &&
            status.st_dev == file->st_dev && status.st_ino == file->st_ino)
            return input_name(path);
    }
    return NULL;
}

const char *input_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

struct error *input_read(const char *path, bool (*wanted)(struct cursor head), struct input *input)
{
    *input = (struct input){.name = input_name(path)};
    bool standard = strcmp(path, "-") == 0;
    int descriptor = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return error_new("%s: %s", path, strerror(errno));
    input_protect(path);
    struct buffer buffer = {0};
    struct error *error = read_all(descriptor, wanted, &buffer);
    input->stored_size = buffer.size;
    if (!standard)
        close(descriptor);
    if (!error && is_gzip(contents(&buffer)))
        error = gunzip(&buffer);
    if (error) {
        free(buffer.bytes);
        return error_context(error, "%s", input->name);
    }
    input->owned = buffer.bytes;
    input->bytes = contents(&buffer);
    return NULL;
}

void input_free(struct input *input)
{
    free(input->owned);
    *input = (struct input){0};
}
