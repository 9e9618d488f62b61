/* The one table of environment variables. The shim reads them; `heapsamp run` has a flag for each.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Set by the first profiled process, so that its descendants know they are children. */
#define OPTIONS_ROOT_VARIABLE "HEAPSAMP_ROOT"
#define OPTIONS_CPU_ROOT_VARIABLE "HEAPSAMP_CPU_ROOT"

enum { OPTIONS_MAX_DEPTH = 1024, OPTIONS_MAX_SAMPLE_INTERVAL = 1 << 30 };

enum option_id {
    OPTION_PREFIX,
    OPTION_ALLOCATION_INTERVAL,
    OPTION_DEALLOCATION_INTERVAL,
    OPTION_INUSE_INTERVAL,
    OPTION_TIME_INTERVAL,
    OPTION_SIGNAL,
    OPTION_MMAP,
    OPTION_ONLY_MMAP,
    OPTION_USE_PID,
    OPTION_CLEANUP,
    OPTION_VERBOSE,
    OPTION_SAMPLE_INTERVAL,
    OPTION_DEPTH,
    OPTION_KEEP,
    OPTION_DISK_LIMIT,
    OPTION_COMPRESS,
    OPTION_CHILDREN,
    OPTION_UNWINDER,
    OPTION_LIVE,
    OPTION_LIVE_DIR,
    OPTION_SEED,
    OPTION_REACH,
    OPTION_SCAN_INTERVAL,
    OPTION_CONTENTS,
    OPTION_REFERENCES,
    OPTION_ACCOUNT,
    OPTION_PYTHON,
    OPTION_PATCH,
    OPTION_CPU_FILE,
    OPTION_CPU_FREQUENCY,
    OPTION_CPU_REALTIME,
    OPTION_CPU_SIGNAL,
    OPTION_CPU_USE_PID,
    OPTION_COUNT
};

/* What a value looks like, and the number that options_parse makes of it. */
enum option_kind {
    OPTION_IS_PATH,            /* 0; the text is the value */
    OPTION_IS_SIZE,            /* bytes, or 0 for off */
    OPTION_IS_TIME,            /* nanoseconds, or 0 for off */
    OPTION_IS_AUTO_TIME,       /* the same, or -1 for auto */
    OPTION_IS_SIGNAL,          /* its number, or 0 for none */
    OPTION_IS_BOOLEAN,         /* 1 or 0 */
    OPTION_IS_LEVEL,           /* any whole number */
    OPTION_IS_COUNT,           /* 0 or more */
    OPTION_IS_FREQUENCY,       /* 1 or more */
    OPTION_IS_DEPTH,           /* 1 to OPTIONS_MAX_DEPTH */
    OPTION_IS_SAMPLE_INTERVAL, /* bytes, or 0 for auto */
    OPTION_IS_UNWINDER,        /* 1 for libunwind */
};

struct option_spec {
    const char *variable;
    const char *flag; /* of `heapsamp run`, without the dashes */
    enum option_kind kind;
    const char *fallback; /* the default, as a user would type it */
    const char *help;
};

extern const struct option_spec options_table[OPTION_COUNT];

/* An empty `text` turns a trigger off, and gives any other option its default. */
bool options_parse(const struct option_spec *spec, const char *text, int64_t *value);

/* Completes "it should be …" in a message about a bad value. */
const char *options_expected(const struct option_spec *spec);

static inline bool options_is_of_time(enum option_id id)
{
    return id >= OPTION_CPU_FILE && id <= OPTION_CPU_USE_PID;
}
