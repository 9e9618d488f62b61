/* The program's progress points. All its processes share each counter. */
#pragma once

#include "causal/region.h"

/* The counter for a kind and a name, or NULL if there is no room. */
struct causal_counter *points_counter(int kind, const char *name);

/* Notes that this thread's virtual clock has just lost `delay`. Whatever is in flight now did not
 * take that time, and the tool leaves it out of the latency. */
void points_note_delay(uint64_t delay);
