#include "util/input.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "util/keyset.h"

enum { FIRST_BUFFER = 1 << 16, UNPACK_STEP = 1 << 22 };

struct buffer {
    char *bytes;
    size_t size, capacity;
};

struct unpacker {
    struct buffer stored, plain;
    struct cursor packed; /* What is left of `stored`. */
    size_t given;         /* The start of `plain` that is the present piece. */
    z_stream gzip;
    ZSTD_DStream *zstd; /* NULL for gzip. */
    bool is_done;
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

static bool is_packed(struct cursor bytes)
{
    return is_gzip(bytes) || cursor_take(&bytes, "\x28\xb5\x2f\xfd");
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

static struct error *read_all(int descriptor, enum input_need (*need_of)(struct cursor),
                              struct buffer *buffer)
{
    struct stat status;
    size_t size = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
    if (size > INPUT_MAX_BYTES)
        return too_large();
    TRY(read_until(descriptor, INPUT_HEAD_BYTES, size + FIRST_BUFFER, buffer));
    if (buffer->size < INPUT_HEAD_BYTES)
        return NULL;
    if (need_of && !is_packed(contents(buffer)) && need_of(contents(buffer)) == INPUT_HEAD)
        return NULL;
    TRY(read_until(descriptor, INPUT_MAX_BYTES + 1, size + FIRST_BUFFER, buffer));
    return buffer->size > INPUT_MAX_BYTES ? too_large() : NULL;
}

/* These two unpack at most `room` bytes more. */
static struct error *step_gzip(struct unpacker *unpacker, size_t room)
{
    z_stream *stream = &unpacker->gzip;
    stream->avail_out = room;
    stream->next_out = (Bytef *)unpacker->plain.bytes + unpacker->plain.size;
    stream->avail_in = smaller(cursor_size(unpacker->packed), UNPACK_STEP);
    stream->next_in = (const Bytef *)unpacker->packed.at;
    int result = inflate(stream, Z_NO_FLUSH);
    unpacker->packed.at = (const char *)stream->next_in;
    unpacker->plain.size += room - stream->avail_out;
    if (result == Z_MEM_ERROR)
        memory_exhausted();
    if (result == Z_BUF_ERROR)
        return error_new("the file is cut: it ends inside its gzip data");
    if (result != Z_OK && result != Z_STREAM_END)
        return error_new("the gzip data is damaged (%s)", stream->msg ?: zError(result));
    if (result == Z_STREAM_END) {
        unpacker->is_done = !is_gzip(unpacker->packed);
        inflateReset(stream);
    }
    return NULL;
}

static struct error *step_zstd(struct unpacker *unpacker, size_t room)
{
    ZSTD_inBuffer from = {unpacker->packed.at, cursor_size(unpacker->packed), 0};
    ZSTD_outBuffer to = {unpacker->plain.bytes + unpacker->plain.size, room, 0};
    size_t result = ZSTD_decompressStream(unpacker->zstd, &to, &from);
    unpacker->packed.at += from.pos;
    unpacker->plain.size += to.pos;
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        memory_exhausted();
    if (ZSTD_isError(result))
        return error_new("the zstd data cannot be unpacked (%s)", ZSTD_getErrorName(result));
    unpacker->is_done = !result && cursor_done(unpacker->packed);
    if (!unpacker->is_done && !from.pos && !to.pos)
        return error_new("the file is cut: it ends inside its zstd data");
    return NULL;
}

static struct error *unpack_until(struct unpacker *unpacker, size_t size)
{
    struct buffer *plain = &unpacker->plain;
    while (!unpacker->is_done && plain->size < size) {
        size_t room = smaller(make_room(plain, FIRST_BUFFER), UNPACK_STEP);
        TRY((unpacker->zstd ? step_zstd : step_gzip)(unpacker, smaller(room, size - plain->size)));
        size_t used = unpacker->packed.at - unpacker->stored.bytes;
        if (plain->size > INPUT_MAX_BYTES)
            return too_large();
        if (plain->size > INPUT_FREE_EXPANSION + used * INPUT_MAX_EXPANSION)
            return error_new("the %s data expands over %d times; if it is a real profile, unpack "
                             "it first",
                             unpacker->zstd ? "zstd" : "gzip", INPUT_MAX_EXPANSION);
    }
    return NULL;
}

/* Takes over `stored`. */
static struct unpacker *unpacker_new(struct buffer stored)
{
    struct unpacker *unpacker = memory_zeroed(1, sizeof(*unpacker));
    unpacker->stored = stored;
    unpacker->packed = contents(&stored);
    if (is_gzip(unpacker->packed) ? inflateInit2(&unpacker->gzip, 16 + MAX_WBITS) != Z_OK
                                  : !(unpacker->zstd = ZSTD_createDStream()))
        memory_exhausted();
    return unpacker;
}

static void unpacker_free(struct unpacker *unpacker)
{
    if (!unpacker)
        return;
    inflateEnd(&unpacker->gzip);
    ZSTD_freeDStream(unpacker->zstd);
    free(unpacker->stored.bytes);
    free(unpacker->plain.bytes);
    free(unpacker);
}

/* Replaces the present piece with the next. */
static struct error *unpack_piece(struct unpacker *unpacker, struct cursor *piece)
{
    struct buffer *plain = &unpacker->plain;
    plain->size -= unpacker->given;
    memmove(plain->bytes, plain->bytes + unpacker->given, plain->size);
    TRY(unpack_until(unpacker, INPUT_HEAD_BYTES));
    const char *newline = unpacker->is_done ? NULL : memrchr(plain->bytes, '\n', plain->size);
    unpacker->given = newline ? (size_t)(newline + 1 - plain->bytes) : plain->size;
    *piece = (struct cursor){plain->bytes, plain->bytes + unpacker->given};
    return NULL;
}

/* libdeflate is about three times as fast as zlib, but must know the size beforehand, and explains
 * no failure. So it gets the usual file: one sound member, whose last four bytes tell its size. */
static bool gunzip_at_once(struct buffer *buffer)
{
    uint32_t size;
    if (!is_gzip(contents(buffer)) || buffer->size < sizeof(size))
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

/* Takes over `stored`. */
static struct error *unpack(struct buffer stored, enum input_need (*need_of)(struct cursor),
                            struct input *input)
{
    struct unpacker *unpacker = input->pieces = unpacker_new(stored);
    TRY(unpack_until(unpacker, INPUT_HEAD_BYTES));
    enum input_need need =
        need_of && !unpacker->is_done ? need_of(contents(&unpacker->plain)) : INPUT_WHOLE;
    if (need == INPUT_PIECES)
        return unpack_piece(unpacker, &input->bytes);
    TRY(unpack_until(unpacker, need == INPUT_WHOLE ? SIZE_MAX : 0));
    input->bytes = contents(&unpacker->plain);
    input->owned = unpacker->plain.bytes;
    unpacker->plain.bytes = NULL;
    unpacker_free(unpacker);
    input->pieces = NULL;
    return NULL;
}

/* Paths, since the inode of a file that was removed may be given to a new one. */
static struct keyset protected_paths;
static pthread_mutex_t protection_lock = PTHREAD_MUTEX_INITIALIZER;

void input_protect(const char *path)
{
    pthread_mutex_lock(&protection_lock);
    keyset_add(&protected_paths, path, strlen(path));
    pthread_mutex_unlock(&protection_lock);
}

const char *input_same_file(const struct stat *file)
{
    const char *same = NULL;
    pthread_mutex_lock(&protection_lock);
    for (size_t i = 0; S_ISREG(file->st_mode) && !same && i < protected_paths.keys.count; i++) {
        const char *path = protected_paths.keys.items[i].bytes;
        struct stat status;
        if ((strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(path, &status)) == 0 &&
            status.st_dev == file->st_dev && status.st_ino == file->st_ino)
            same = input_name(path);
    }
    pthread_mutex_unlock(&protection_lock);
    return same;
}

const char *input_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

static struct keyset provided_names;
static VECTOR(struct buffer) provided; /* By name. */

void input_provide(const char *name, char *bytes, size_t size)
{
    const size_t index = keyset_add(&provided_names, name, strlen(name));
    if (index == provided.count)
        vector_extend(&provided, 1);
    free(provided.items[index].bytes);
    provided.items[index] = (struct buffer){bytes, size, size};
}

static const struct buffer *find_provided(const char *name)
{
    for (size_t i = 0; i < provided.count; i++)
        if (strcmp(provided_names.keys.items[i].bytes, name) == 0)
            return &provided.items[i];
    return NULL;
}

struct error *input_read(const char *path, enum input_need (*need_of)(struct cursor head),
                         struct input *input)
{
    *input = (struct input){.name = input_name(path)};
    if (find_provided(path)) {
        input->bytes = contents(find_provided(path));
        return NULL;
    }
    bool standard = strcmp(path, "-") == 0;
    int descriptor = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return error_new("%s: %s", path, strerror(errno));
    input_protect(path);
    struct buffer buffer = {0};
    struct error *error = read_all(descriptor, need_of, &buffer);
    input->stored_size = buffer.size;
    if (!standard)
        close(descriptor);
    if (!error && is_packed(contents(&buffer)) && !gunzip_at_once(&buffer)) {
        error = unpack(buffer, need_of, input);
    } else {
        input->owned = buffer.bytes;
        input->bytes = contents(&buffer);
    }
    if (error)
        input_free(input);
    return error_context(error, "%s", input_name(path));
}

struct error *input_next_piece(const struct input *input, struct cursor *piece)
{
    *piece = cursor_of("");
    return error_context(input->pieces ? unpack_piece(input->pieces, piece) : NULL, "%s",
                         input->name);
}

void input_free(struct input *input)
{
    free(input->owned);
    unpacker_free(input->pieces);
    *input = (struct input){0};
}
