/* Does the loader's work for the shim, from outside. The process's own loader would take its locks
 * and call malloc, and another thread may hold those locks while it waits for the borrowed one. */
#pragma once

#include "common/attach_request.h"
#include "process/attach/borrow.h"
#include "util/vector.h"

/* libheapsamp.so, laid out as in memory. */
struct shim_image {
    char *bytes;
    size_t stored_size, size; /* The rest is zeros. */
    size_t writable;          /* Where its data begins. */
    size_t entry;
    VECTOR(size_t) pointers;               /* Places that hold an offset from the start. */
    size_t indirect[ATTACH_MOST_INDIRECT]; /* As in struct attach_request, but from the start. */
};

/* Reads the file, and binds it to the process's libc. It does not touch the process. The
 * memory is never freed: this is for a child that soon exits. */
struct error *shim_image_read(const char *path, const struct image *image, struct shim_image *shim);

/* Copies it into the process. Then `*entry` is its ATTACH_ENTRY, which must get `request` first. */
struct error *shim_image_map(const struct shim_image *shim, struct borrowed_thread *thread,
                             struct attach_request *request, uint64_t *entry);
