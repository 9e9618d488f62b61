/* Sizes, times, booleans and signals as users type them. Each parser ignores case and surrounding
 * blanks, and returns false for anything it does not understand, overflow included. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Times are in nanoseconds. */
#define NANOSECONDS_PER_SECOND 1000000000LL
#define MILLISECOND UINT64_C(1000000)
#define MICROSECOND UINT64_C(1000)

/* "4096", "100M", "1.5 GiB": powers of 1024. May be negative. */
bool units_parse_size(const char *text, int64_t *bytes);

/* "2", "0.25", "250ms", "5m". May be negative. */
bool units_parse_time(const char *text, int64_t *nanoseconds);

/* A whole number, which may be negative. */
bool units_parse_count(const char *text, int64_t *count);

/* 1/0, true/false, t/f, yes/no, y/n, on/off. */
bool units_parse_boolean(const char *text, int64_t *value);

/* "12", "USR2", "SIGUSR2", "RTMIN+3". Numbers are not checked against the system's range. */
bool units_parse_signal(const char *text, int64_t *number);

/* Whether `text` is the lower-case `word`. */
bool units_is_word(const char *text, const char *word);
