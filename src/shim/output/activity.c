#include "shim/output/activity.h"

#include "common/proc_text.h"
#include "common/units.h"
#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/base/thread.h"
#include "shim/wall/wall_sampler.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

enum { DISK_BLOCK = 512 };

struct record_activity activity_at_exit;
static bool reads_pipe, listens;

void activity_start(void)
{
    struct stat status;
    reads_pipe = OS_CALL(SYS_fstat, 0, &status) == 0 && S_ISFIFO(status.st_mode);
}

bool activity_listens(void)
{
    return __atomic_load_n(&listens, __ATOMIC_RELAXED);
}

void activity_note_listening(void)
{
    __atomic_store_n(&listens, true, __ATOMIC_RELAXED);
}

/* In /proc's schedstat this is the time spent waiting for a processor; in io, the bytes read. */
static uint64_t second_word(const char *path)
{
    char text[64];
    const char *space = os_read_file(path, text, sizeof text) > 0 ? strchr(text, ' ') : NULL;
    const char *digits = space ? space + 1 : "";
    return proc_text_number(&digits, 10);
}

static void add_usage(int whose, struct record_activity *activity)
{
    struct rusage usage = {0};
    OS_CALL(SYS_getrusage, whose, &usage);
    activity->cpu += os_time_used(&usage);
    activity->preemptions += (uint64_t)usage.ru_nivcsw;
    activity->disk_bytes += (uint64_t)(usage.ru_inblock + usage.ru_oublock) * DISK_BLOCK;
    if (whose == RUSAGE_SELF) {
        activity->waits = (uint64_t)usage.ru_nvcsw;
        activity->peak_rss = (uint64_t)usage.ru_maxrss * 1024;
    }
}

void activity_finish(void)
{
    struct record_activity *activity = &activity_at_exit;
    uint64_t started = run_process_start();
    *activity = (struct record_activity){0};
    uint64_t ticks = getauxval(AT_CLKTCK), time = os_read_clock(CLOCK_BOOTTIME);
    if (!started || !ticks || !time)
        return;
    /* The start was rounded down to a tick. */
    uint64_t birth = (started + 1) * (NANOSECONDS_PER_SECOND / ticks);
    activity->age = time > birth ? time - birth : 0;
    add_usage(RUSAGE_SELF, activity);
    /* The wall-clock thread's naps would make any job look like a service. */
    struct wall_sampler_switches ours = wall_sampler_switches();
    activity->waits -= ours.waits < activity->waits ? ours.waits : activity->waits;
    activity->preemptions -= ours.preemptions < activity->preemptions ? ours.preemptions : 0;
    add_usage(RUSAGE_CHILDREN, activity);

    /* For this thread the kernel has timed the preemptions, so they need not be counted. */
    struct rusage own = {0};
    char path[48];
    emit_string(path, sizeof path, "/proc/self/task/%d/schedstat", thread_id());
    activity->queued = second_word(path);
    if (activity->queued && OS_CALL(SYS_getrusage, RUSAGE_THREAD, &own) == 0 &&
        (uint64_t)own.ru_nivcsw <= activity->preemptions)
        activity->preemptions -= (uint64_t)own.ru_nivcsw;
    activity->pipe_bytes = reads_pipe ? second_word("/proc/self/io") : 0;
    activity->listens = activity_listens();
}
