/* Tells a job, whose heap may grow with its input, from a service, whose heap must level off. */
#pragma once

#include "analysis/series/series.h"

enum program_kind {
    PROGRAM_UNKNOWN, /* The snapshots do not tell, so it is judged as a service. */
    PROGRAM_JOB,
    /* Services, by what shows it. */
    PROGRAM_STILL_RUNS,
    PROGRAM_WAS_STOPPED,
    PROGRAM_LISTENS,
    PROGRAM_MARKS_PROGRESS,
    PROGRAM_WAITS,
    PROGRAM_KINDS
};

enum program_kind program_kind_of(const struct series *series);
