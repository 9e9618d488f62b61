#include "shim/hooks/startup.h"

#include "common/time_table.h"
#include "shim/base/environment.h"
#include "shim/base/log.h"
#include "shim/base/os.h"
#include "shim/base/private_files.h"
#include "shim/base/raw_thread.h"
#include "shim/base/run.h"
#include "shim/base/seccomp.h"
#include "shim/hooks/allocator/entry_points.h"
#include "shim/hooks/allocator/musl_frees.h"
#include "shim/hooks/allocator/operator_routes.h"
#include "shim/hooks/allocator/python_objects.h"
#include "shim/hooks/allocator/retrying_entries.h"
#include "shim/hooks/allocator/tracked_entries.h"
#include "shim/hooks/extensions.h"
#include "shim/hooks/interpreters.h"
#include "shim/hooks/linked/allocators.h"
#include "shim/loader/modules.h"
#include "shim/loader/next.h"
#include "shim/output/exit_wait.h"
#include "shim/output/scan.h"
#include "shim/reach/allocator_memory.h"
#include "shim/reach/tracking.h"
#include "shim/recording/time_session.h"

#include <errno.h>
#include <sys/auxv.h>

enum { POLL_TIME = 100000 };

bool startup_is_done;
static uint32_t has_begun;

static bool is_sanitizer(const struct elf_object *object)
{
    return elf_object_symbol(object, "__sanitizer_get_ownership");
}

/* It must be known before the first block, even if HeapProfilerStart comes much later. A sanitizer
 * has its own scan, and terabytes of memory that ours could not search. */
static bool wants_reach(void)
{
    return environment_is_set(OPTION_REACH) && !environment_is_set(OPTION_ONLY_MMAP) &&
           !is_sanitizer(&next.allocator) && !is_sanitizer(&next.preemptor);
}

static void connect_reach(void)
{
    tracking_is_on = true;
    allocator_memory_start();
    musl_frees_connect();
    tracked_entries_connect();
}

/* The timers and the unwinding in their handler rely on glibc's signals and loader. */
static void refuse_time_profile(void)
{
    if (!environment_get(options_table[OPTION_CPU_FILE].variable) &&
        !environment_get(TIME_TABLE_VARIABLE))
        return;
    log_remember_stderr();
    log_warning("%s (pid %d) does not use a shared glibc, so it gets no time profile",
                (const char *)getauxval(AT_EXECFN), os_pid());
}

static void connect_all(void)
{
    raw_thread_set_tls_size(next.static_tls_size);
    private_files_connect();
    modules_connect(next.find_object, recorder_watch_module);
    entry_points_connect();
    if (!run.record.is_attached)
        extensions_connect();
    python_objects_connect();
    if (wants_reach())
        connect_reach();
    else
        retrying_entries_connect();
    if (!run.record.is_attached && !is_sanitizer(&next.allocator) && !is_sanitizer(&next.preemptor))
        allocators_connect();
    lifecycle_start_from_environment();
}

void startup_run(void)
{
    if (__atomic_exchange_n(&has_begun, true, __ATOMIC_ACQ_REL)) {
        /* The thread that is starting up is busy. Any other must not use what it has half made. */
        while (!thread_self.busy && !__atomic_load_n(&startup_is_done, __ATOMIC_ACQUIRE))
            os_wait(&has_begun, true, POLL_TIME);
        return;
    }
    uint64_t mask = os_block_signals(OS_DEFERRABLE_SIGNALS);
    bool was_busy = thread_enter();
    int saved = errno;
    seccomp_start();
    next_resolve();
    operator_routes_connect();
    connect_all();
    errno = saved;
    __atomic_store_n(&startup_is_done, true, __ATOMIC_RELEASE);
    thread_leave(was_busy);
    os_restore_signals(mask);
}

static __attribute__((constructor)) void construct(void)
{
    startup_mode();
    if (tracking_is_on)
        exit_wait_construct();
    lifecycle_construct();
    scan_construct();
    interpreters_connect();
    if (next.libc.dynamic)
        time_session_construct();
    else
        refuse_time_profile();
}
