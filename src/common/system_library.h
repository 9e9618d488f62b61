/* Tells the C library's own files by their names. */
#pragma once

#include <string.h>

enum system_library { SYSTEM_NONE, SYSTEM_LIBC, SYSTEM_LOADER, SYSTEM_LIBPTHREAD };

/* `path` may be NULL. Before 2.34, glibc's files have its version in their names. */
static inline enum system_library system_library_of(const char *path)
{
    static const struct {
        const char *start;
        enum system_library library;
    } NAMES[] = {{"libc.so", SYSTEM_LIBC},    {"libc-2.", SYSTEM_LIBC},
                 {"ld-linux", SYSTEM_LOADER}, {"ld-2.", SYSTEM_LOADER},
                 {"ld-musl", SYSTEM_LOADER},  {"libpthread", SYSTEM_LIBPTHREAD}};
    const char *slash = path ? strrchr(path, '/') : NULL, *name = slash ? slash + 1 : path;
    for (size_t i = 0; name && i < sizeof NAMES / sizeof *NAMES; i++)
        if (strncmp(name, NAMES[i].start, strlen(NAMES[i].start)) == 0)
            return NAMES[i].library;
    return SYSTEM_NONE;
}
