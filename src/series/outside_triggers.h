/* The shim's triggers, judged from a live profile's totals, for a shim that writes no files. */
#pragma once

#include "process/source.h"

struct outside_triggers {
    /* The intervals, in bytes or nanoseconds; 0 is off. Zero the rest. */
    uint64_t allocation, deallocation, inuse, time;

    /* Private: as they were when a trigger last fired. */
    uint64_t allocated, freed, highest, ticks;
};

/* The trigger that is due, or RECORD_NO_TRIGGER. It shortens `*wait` to the timer's next tick. */
enum record_trigger outside_triggers_poll(struct outside_triggers *triggers,
                                          const struct source *source, uint64_t *wait);
