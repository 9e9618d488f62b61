/* A line on stderr while a job takes more than a second. It shows only on a terminal. */
#pragma once

#include "util/memory.h"

/* Jobs may nest, and the outermost is shown. Call these three from one thread. */
PRINTF_LIKE(1) void progress_begin(const char *format, ...);
void progress_step(size_t done, size_t total);
void progress_end(void);

/* Shows an inner job, whose label is interned, in place of the outermost. NULL ends that. */
void progress_relabel(const char *label, size_t done, size_t total);

/* Makes room for a message. The line comes back by itself. */
void progress_erase(void);
