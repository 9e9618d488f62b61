#include "shim/hooks/startup.h"

#include "shim/base/os.h"
#include "shim/base/raw_thread.h"
#include "shim/base/seccomp.h"
#include "shim/hooks/entry_points.h"
#include "shim/hooks/extensions.h"
#include "shim/hooks/operator_routes.h"
#include "shim/loader/modules.h"
#include "shim/loader/next.h"

#include <errno.h>

enum { POLL_TIME = 100000 };

bool startup_is_done;
static uint32_t has_begun;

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
    raw_thread_set_tls_size(next.static_tls_size);
    modules_connect(next.find_object, recorder_watch_module);
    operator_routes_connect();
    entry_points_connect();
    extensions_connect();
    lifecycle_start_from_environment();
    errno = saved;
    __atomic_store_n(&startup_is_done, true, __ATOMIC_RELEASE);
    thread_leave(was_busy);
    os_restore_signals(mask);
}

static __attribute__((constructor)) void construct(void)
{
    startup_mode();
    lifecycle_construct();
}
