#include "shim/recording/time_settings.h"

#include "common/proc_text.h"
#include "common/units.h"
#include "shim/base/critical.h"
#include "shim/base/environment.h"
#include "shim/base/log.h"
#include "shim/base/private_files.h"
#include "shim/loader/next.h"
#include "shim/stack/unwind.h"

#include <errno.h>
#include <string.h>

#define SHORTEST_PERIOD (10 * MICROSECOND)

struct time_settings time_settings;
struct time_file time_file;

/* Returns whether this process is a child in CPUPROFILE's tree. */
static bool read_path_variable(void)
{
    const char *path = environment_get(options_table[OPTION_CPU_FILE].variable);
    if (!path || !*path)
        return false;
    log_remember_stderr();
    struct environment_lineage lineage = environment_find_lineage(OPTION_CPU_FILE);
    if (next.ProfilerStartWithOptions) /* gperftools' own library will write that file */
        return lineage.is_child;
    if (!lineage.is_child)
        environment_mark_root(OPTION_CPU_FILE);
    time_file.adds_pid =
        lineage.is_child || lineage.needs_pid || environment_option(OPTION_CPU_USE_PID, true);
    if (!lineage.is_child || environment_is_set(OPTION_CHILDREN))
        emit_string(time_settings.variable_path, sizeof time_settings.variable_path, "%s",
                    lineage.prefix);
    return lineage.is_child;
}

/* "cpu:PID:FOLDER", where PID is the parent of the first process. Returns whether this is a child.
 */
static bool read_run_variable(void)
{
    const char *text = environment_get(TIME_TABLE_VARIABLE);
    const char *cursor = text ? strchr(text, ':') : NULL;
    if (!cursor++)
        return false;
    bool is_child = proc_text_number(&cursor, 10) != (uint64_t)OS_CALL(SYS_getppid);
    if (*cursor == ':' && (!is_child || environment_is_set(OPTION_CHILDREN))) {
        time_settings.run_wants_wall = text[0] == 'w';
        emit_string(time_settings.run_folder, sizeof time_settings.run_folder, "%s", cursor + 1);
    }
    return is_child;
}

bool time_settings_read_variables(void)
{
    const bool is_child = read_path_variable();
    return read_run_variable() || is_child;
}

void time_settings_read_options(bool complain)
{
    uint64_t period =
        (uint64_t)(NANOSECONDS_PER_SECOND / environment_option(OPTION_CPU_FREQUENCY, complain));
    time_settings.period =
        period < SHORTEST_PERIOD ? SHORTEST_PERIOD : period - period % MICROSECOND;
    time_settings.depth = unwind_set_depth((unsigned)environment_option(OPTION_DEPTH, false));
    time_settings.file_is_wall = environment_option(OPTION_CPU_REALTIME, complain);
    time_settings.follows_children = environment_is_set(OPTION_CHILDREN);
}

const char *time_file_path(const char *suffix)
{
    static char path[PATH_MAX + 64];
    struct emitter out = emit_into(path, sizeof path);
    emit_format(&out, "%s", time_file.name);
    if (time_file.adds_pid)
        emit_format(&out, "_%d", time_file.pid);
    if (time_file.toggles && time_file.is_from_variable)
        emit_format(&out, ".%u", time_file.toggles - 1);
    emit_format(&out, "%s", suffix);
    emit_terminate(&out);
    return path;
}

struct job {
    const char *path;
    const struct time_table *table;
    struct cpu_file_totals totals;
    int error;
};

static void run_job(void *context)
{
    struct job *job = context;
    job->error = cpu_file_write(job->path, job->table, time_settings.file_is_wall, &job->totals);
}

bool time_file_write(const struct time_table *table, const char *suffix,
                     struct cpu_file_totals *totals)
{
    struct job job = {.path = time_file_path(suffix), .table = table};
    run_job(&job);
    if (job.error == EMFILE && lock_acquire(&lock_dump)) {
        private_files_run(run_job, &job);
        lock_release(&lock_dump);
    }
    if (job.error)
        log_warning("cannot write the CPU profile %s: %s", job.path, os_error_text(job.error));
    if (totals)
        *totals = job.totals;
    return !job.error;
}
