#include "shim/output/live_guard.h"

#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/base/thread.h"

#include <sys/mman.h>

enum {
    PROBES_BEFORE_HANDLER = 1000, /* by then a program that wants SIGBUS has taken it */
    /* For so long we trust that the program has not since blocked the signal, or taken it. */
    TRUST_TIME = 1000000,
};

static char *mapping;
static size_t mapping_size, used_size;
static volatile bool is_lost;
static uint64_t probes;

void live_guard_watch(void *start, size_t size, size_t used)
{
    is_lost = is_lost && start;
    mapping = start;
    mapping_size = size;
    used_size = used;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    bool is_fault = info->si_code > 0;
    if (is_fault && (uintptr_t)info->si_addr - (uintptr_t)mapping < mapping_size &&
        OS_CALL(SYS_mmap, mapping, mapping_size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1) > 0) {
        is_lost = true;
        return;
    }
    /* It is the program's. A fault comes again by itself. */
    os_handle_signal(number, SIG_DFL, 0);
    if (!is_fault || info->si_code == BUS_MCEERR_AO)
        OS_CALL(SYS_tgkill, os_pid(), OS_CALL(SYS_gettid), number);
}

static bool would_be_handled(void)
{
    void *handler = os_signal_handler(SIGBUS);
    if (handler == SIG_DFL && !run.record.is_attached && OS_MAY_CALL(SYS_rt_sigreturn, 0) &&
        os_handle_signal(SIGBUS, on_bus_error, 0))
        handler = on_bus_error;
    const uint64_t unknown = os_signal_bit(SIGKILL), blocked = os_signal_bit(SIGBUS);
    return handler == on_bus_error && !(os_block_signals(0) & (unknown | blocked));
}

bool live_guard_is_intact(uint64_t now)
{
    if (probes >= PROBES_BEFORE_HANDLER && now - thread_self.bus_error_check_time >= TRUST_TIME) {
        thread_self.bus_error_check_time = now;
        thread_self.handles_bus_error = would_be_handled();
    }
    if (!thread_self.handles_bus_error && !is_lost) {
        probes++;
        is_lost = os_probe((uintptr_t)mapping + used_size - sizeof(uint64_t)) == OS_UNREADABLE;
    }
    return !is_lost;
}
