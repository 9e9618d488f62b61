/* The program that another process runs: its loader, libc and allocator, and their symbols. All is
 * read from its memory, since the files may be in a container, or have been upgraded long ago. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "process/process.h"
#include "util/error.h"

struct image_object {
    uint64_t link, bias, dynamic; /* `dynamic` is 0 if there is no such object. */
    uint64_t symbols, strings, hash;
    bool has_gnu_hash;
};

struct image_symbol {
    uint64_t address, size; /* Both 0 if it is not defined. */
};

struct image {
    pid_t pid;
    pid_t reader; /* A thread that has not ended, as the main one may have. */
    struct image_object loader, libc, allocator;
    struct image_object shim;               /* If an earlier attach has loaded it. */
    uint64_t signal_return, pop_rdi, raise; /* libc's code for struct remote_call. */
    /* How far libc's thread-local variables lie below a thread pointer. */
    uint64_t libc_tls_offset;

    /* Private. */
    uint64_t random_address, random[2], debug;
};

/* The error says why heapsamp cannot work in this program. */
struct error *image_read(pid_t pid, struct image *image);

/* Looks for the shim again, after a load. */
bool image_find_shim(struct image *image);

/* False after an exec, or once the reader has ended. */
bool image_is_current(const struct image *image);

/* The same, but it finds another reader if need be. */
bool image_follow(struct image *image);

struct image_symbol image_symbol(const struct image *image, const struct image_object *object,
                                 const char *name);

/* Interned, and empty if it cannot be read. */
const char *image_string(const struct image *image, uint64_t address);
