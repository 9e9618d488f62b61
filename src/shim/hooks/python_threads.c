#include "shim/hooks/python_threads.h"

#include "shim/base/thread.h"
#include "shim/loader/next.h"
#include "shim/loader/rebind.h"
#include "shim/output/scan.h"
#include "shim/python/python.h"
#include "shim/reach/tracking.h"

static void (*real_exit)(void *result);

static void exit_thread(void *result)
{
    scan_if_python_ends();
    real_exit(result);
}

void python_threads_connect(void)
{
    if (!tracking_is_on || !python_has_frames())
        return;
    const struct rebinding hook = {"pthread_exit", exit_thread};
    bool was_busy = thread_enter();
    real_exit = next_find_now(hook.name);
    thread_leave(was_busy);
    for (const struct link_map *link = elf_object_list(); link && real_exit; link = link->l_next) {
        struct elf_object object;
        elf_object_open_link(&object, link);
        if (link->l_ld == modules_at(interpreter.module)->dynamic)
            rebind_imports(&object, &hook, 1);
    }
}
