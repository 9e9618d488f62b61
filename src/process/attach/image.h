/* The program that another process runs: its loader and libc, and their symbols. All is
 * read from its memory, since the files may be in a container, or have been upgraded long ago. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "process/process.h"
#include "util/error.h"

enum { IMAGE_SPARE_CODE = 96 };

struct image_object {
    uint64_t bias, dynamic; /* `dynamic` is 0 if there is no such object. */
    uint64_t symbols, strings, hash, versions;
    bool has_gnu_hash;
};

struct image_symbol {
    uint64_t address, size; /* Both 0 if it is not defined. */
    int type;
};

struct image {
    pid_t pid;
    pid_t reader;              /* A thread that has not ended, as the main one may have. */
    uint64_t shim_entry;       /* ATTACH_ENTRY, once the shim is in the process. */
    uint64_t spare_code;       /* IMAGE_SPARE_CODE unused bytes of executable memory. */
    uint32_t thread_id_offset; /* In glibc's descriptor of a thread. */

    /* Private. */
    struct image_object program, loader, libc, allocator;
    uint64_t libc_code, libc_code_size;
    uint64_t random_address, random[2], debug;
};

/* The error says why heapsamp cannot work in this program. */
struct error *image_read(pid_t pid, struct image *image);

/* Sets `shim_entry` to that of the shim which an attach has left in the process, or to 0. */
void image_find_shim(struct image *image);

/* False after an exec, or once the reader has ended. */
bool image_is_current(const struct image *image);

/* The same, but it finds another reader if need be. */
bool image_follow(struct image *image);

/* What a library that needs only glibc would get for this name. */
struct image_symbol image_import(const struct image *image, const char *name);

/* What the name is bound to now, in the first library that defines malloc; or 0. */
uint64_t image_allocator_function(const struct image *image, const char *name);

bool image_is_libc_code(const struct image *image, uint64_t address);

/* If it returns false, the buffer is zeroed. */
bool image_fetch(const struct image *image, uint64_t address, void *buffer, size_t size);
