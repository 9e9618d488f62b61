#include "shim/stack/libunwind.h"

#include <dlfcn.h>
#include <errno.h>

static int (*backtrace)(void **addresses, int capacity);

bool libunwind_load(void)
{
    /* Local, or its _Unwind_* functions would displace libgcc's and break exceptions. */
    void *library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    backtrace = library ? (int (*)(void **, int))dlsym(library, "unw_backtrace") : NULL;
    if (!backtrace)
        dlerror();
    return backtrace;
}

void libunwind_walk(struct workspace *workspace)
{
    int saved = errno;
    void **addresses = (void **)workspace->stack.frames;
    int count = backtrace(addresses, (int)workspace->capacity);
    errno = saved;

    enum record_cut cut = count == (int)workspace->capacity ? RECORD_CUT_DEPTH : RECORD_WHOLE;
    unsigned found = 0, depth = 0;
    for (bool interrupted = false; (int)found < count; found++) {
        uintptr_t pc = machine_strip((uintptr_t)addresses[found]) + interrupted;
        union rule rule = {rules_find(pc, &workspace->cfi)};
        depth += !rule.is_hidden;
        if (depth > workspace->depth) {
            cut = RECORD_CUT_DEPTH;
            break;
        }
        workspace->fresh[found] = (struct unwind_frame){.pc = pc, .rule = rule};
        interrupted = rule.is_signal;
    }
    workspace->memo_top = 0;
    workspace_assemble(workspace, 0, found, cut);
}
