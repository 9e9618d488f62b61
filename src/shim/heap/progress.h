/* Coz's progress points, counted in programs that were built for Coz. */
#pragma once

#include "common/record.h"

/* The counter that the program is to increment, or NULL. If Coz itself is loaded, it is Coz's. */
void *progress_counter(int kind, const char *name);

/* These need the table lock. `out` holds RECORD_MAX_PROGRESS_POINTS, of which the first `named`
 * already have their names. Returns the number of points. */
uint32_t progress_copy(struct record_progress *out, uint32_t named);

/* Counts from zero again. */
void progress_reset(void);
