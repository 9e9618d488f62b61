/* One line of a .coz file as a kind and its fields, whichever way it is spelt. */
#pragma once

#include "util/cursor.h"

enum coz_kind {
    COZ_NOT_A_RECORD,
    COZ_STARTUP,
    COZ_EXPERIMENT,
    COZ_THROUGHPUT,
    COZ_LATENCY,
    COZ_RUNTIME,
    COZ_SAMPLES,
    COZ_SHUTDOWN,
    COZ_KIND_COUNT,
};

enum coz_key {
    COZ_TIME,
    COZ_SELECTS,
    COZ_COMMAND,
    COZ_SELECTED,
    COZ_SPEEDUP,
    COZ_DURATION,
    COZ_SELECTED_SAMPLES,
    COZ_DELAY,
    COZ_PAUSED,
    COZ_CORE_WAIT,
    COZ_NAME,
    COZ_TYPE,
    COZ_DELTA,
    COZ_ARRIVALS,
    COZ_DEPARTURES,
    COZ_DIFFERENCE,
    COZ_IN_FLIGHT,
    COZ_LOCATION,
    COZ_COUNT,
    COZ_KEY_COUNT,
};

extern const char *const coz_key_names[COZ_KEY_COUNT];

struct coz_record {
    enum coz_kind kind;
    const char *values[COZ_KEY_COUNT]; /* Interned; NULL if absent. */
};

struct coz_record coz_record_of(struct cursor line);
