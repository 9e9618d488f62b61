/* What `run` prints on stderr about a time profile: the hottest functions, or where each thread
 * spent its time. */
#pragma once

#include "analysis/blame/origin.h"
#include "series/time_tables.h"

/* The profile has been symbolized. */
void time_summary_print(struct time_tables *tables, enum time_kind kind,
                        const struct origin_rules *origins);
