/* Lines on the program's stderr. Nothing is written once descriptor 2 has become another file, or
 * when writing would block. Control characters are replaced. Formats are emit_format's. */
#pragma once

#include "common/emit.h"

#include <stdbool.h>
#include <stdint.h>

/* Notes which file stderr is, the first time, and returns a hash of that. */
uint64_t log_remember_stderr(void);

void log_show_progress(bool shown);

/* An attached process's stderr gets nothing. This thread's warnings go here instead, until NULL. */
void log_divert(struct emitter *lines);

/* gperftools' progress lines, as they are. */
void log_progress(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Starts with "heapsamp: ". */
void log_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));
