#include "shim/base/run.h"

#include "common/proc_text.h"
#include "shim/base/key_index.h"
#include "shim/base/os.h"

#include <errno.h>
#include <sys/auxv.h>

struct run run;

bool run_read_title(void)
{
    static char title[sizeof run.record.command];
    const long length = os_read_file("/proc/self/cmdline", title, sizeof title);
    return length > 0 && proc_text_title(title, (size_t)length) &&
           emit_string(run.record.command, sizeof run.record.command, "%s", title);
}

void run_describe(unsigned depth)
{
    struct record_run *record = &run.record;
    run.clock_origin = os_now();
    run.unix_origin = os_unix_time();
    record->depth = depth;
    record->automatic = !run.options[OPTION_SAMPLE_INTERVAL];
    record->records_malloc = !run.options[OPTION_ONLY_MMAP];
    record->records_mmap = run.options[OPTION_MMAP] || run.options[OPTION_ONLY_MMAP];
    record->records_aside = run.options[OPTION_ACCOUNT] && !record->records_mmap;

    /* The process may have no /proc, or its main thread may have ended. */
    const char *program = run_read_title() ? NULL : (const char *)getauxval(AT_EXECFN);
    if (program)
        emit_string(record->command, sizeof record->command, "%s", program);
    run_identify();
}

void run_identify(void)
{
    struct record_run *record = &run.record;
    record->pid = os_pid();
    record->parent = (int32_t)OS_CALL(SYS_getppid);
    record->started = 0;
    record->id = key_mix(key_mix(os_unix_time(), (uint64_t)record->pid << 32), os_now());
}

/* Returns 0 if the process is gone, has ended, or cannot be seen. */
static uint64_t start_of(const char *path)
{
    char stat[512];
    os_read_file(path, stat, sizeof stat);
    bool has_ended = *proc_text_stat_field(stat, PROC_STAT_STATE) == 'Z' &&
                     proc_text_stat_number(stat, PROC_STAT_THREADS) <= 1;
    return has_ended ? 0 : proc_text_stat_number(stat, PROC_STAT_STARTED);
}

uint64_t run_process_start(void)
{
    if (!run.record.started)
        run.record.started = start_of("/proc/self/stat");
    return run.record.started;
}

bool run_is_alive(int pid, uint64_t started)
{
    if (pid <= 0)
        return false;
    if (!started)
        return OS_CALL(SYS_kill, pid, 0) != -ESRCH;
    char path[32];
    emit_string(path, sizeof path, "/proc/%d/stat", pid);
    return start_of(path) == started;
}
