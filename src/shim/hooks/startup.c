#include "shim/hooks/startup.h"

#include "shim/hooks/extensions.h"
#include "shim/hooks/operator_routes.h"
#include "shim/loader/modules.h"
#include "shim/loader/next.h"

#include <errno.h>

bool startup_has_begun;

void startup_run(void)
{
    if (__atomic_exchange_n(&startup_has_begun, true, __ATOMIC_ACQ_REL))
        return;
    bool was_busy = thread_enter();
    int saved = errno;
    next_resolve();
    modules_connect(next.find_object, recorder_watch_module);
    operator_routes_connect();
    extensions_connect();
    lifecycle_start_from_environment();
    errno = saved;
    thread_leave(was_busy);
}

static __attribute__((constructor)) void construct(void)
{
    startup_mode();
    lifecycle_construct();
}
