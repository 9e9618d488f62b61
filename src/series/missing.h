/* Finds the descendants of a program that run without the profiler, so that no answer passes over
 * them in silence. It looks now and then, and hears of the brief ones from the shim that runs them.
 */
#pragma once

#include "common/scan/doorbell.h"
#include "process/process.h"
#include "util/map.h"

struct missing_process {
    struct process process;
    const char *program, *command;
    const char *reason; /* NULL while it is only suspected, and once it has been profiled. */
};

/* Zeroed, it has seen nothing. */
struct missing {
    VECTOR(struct missing_process) list;
    struct map place_of_pid; /* At the last look: an index plus 1, or a mark for a stranger. */
    uint64_t due;
    VECTOR(struct missing_process) announced; /* Execs that must have left the profiler behind. */
    uint32_t execs_read;
};

typedef bool missing_test(const void *context, const struct process *process);

/* Call it before the program starts. The processes of that moment then need not be read. */
void missing_note_strangers(void);

/* Looks at every process, if that is due. `is_expected` is asked once for each. */
void missing_search(struct missing *missing, missing_test *is_expected, missing_test *is_profiled,
                    const void *context);

/* Adds to `announced`. */
void missing_read_execs(struct missing *missing, struct doorbell *bell);

/* Whether an expected process, profiled or not, is still running. */
bool missing_sees_running(const struct missing *missing);

/* NULL unless that process is missing. */
const char *missing_reason(const struct missing *missing, pid_t pid);

/* Writes a snapshot without rows for each, as PREFIX_PID. */
void missing_write(const struct missing *missing, const char *prefix);

void missing_free(struct missing *missing);
