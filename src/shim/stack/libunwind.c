#include "shim/stack/libunwind.h"

#include "shim/loader/next.h"

#include <dlfcn.h>
#include <errno.h>

static int (*backtrace)(void **addresses, int capacity);

bool libunwind_load(void)
{
    /* Before glibc 2.34 these are in libdl, which the program may not have loaded. */
    __typeof__(dlopen) *open_library = next_find_now("dlopen");
    __typeof__(dlsym) *find = next_find_now("dlsym");
    __typeof__(dlerror) *take_error = next_find_now("dlerror");
    if (!open_library || !find || !take_error)
        return false;
    /* Local, or its _Unwind_* functions would displace libgcc's and break exceptions. */
    void *library = open_library("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    backtrace = library ? (int (*)(void **, int))find(library, "unw_backtrace") : NULL;
    if (!backtrace)
        take_error();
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
        if (!unwind_may_be_code(pc)) {
            cut = RECORD_CUT_UNWIND;
            break;
        }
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
