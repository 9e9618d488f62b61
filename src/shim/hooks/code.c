/* Calls by which code comes and goes. */
#include "shim/hooks/linked/allocators.h"
#include "shim/hooks/startup.h"
#include "shim/loader/modules.h"
#include "shim/loader/next.h"
#include "shim/stack/generated_code.h"
#include "shim/wall/wall_sampler.h"

#include <dlfcn.h>

/* The start-up code of each program and library calls this if it exists, for gprof. The object has
 * then been relocated, and none of its own code has run. A hook of dlopen would come too late, and
 * would change whose search path dlopen uses. */
HOOK void __gmon_start__(void)
{
    startup_ensure();
    allocators_before_constructors((uintptr_t)__builtin_return_address(0));
}

/* An unload usually shows as the free of the library's name, but not if the program has a free of
 * its own. */
HOOK int dlclose(void *library)
{
    startup_mode();
    if (!next.dlclose) /* Before glibc 2.34, libdl may come after start-up. */
        next.dlclose = next_find_now("dlclose");
    if (!next.preemptor.name && !wall_sampler_is_wanted())
        return next.dlclose(library);
    wall_sampler_begin_unloading();
    int result = next.dlclose(library);
    bool was_busy = thread_enter();
    if (next.preemptor.name)
        modules_find_unloaded();
    thread_leave(was_busy);
    wall_sampler_end_unloading();
    return result;
}

/* The runtime that has these may have come with the JIT compiler, long after start-up. */
static void pass_on(const char *name, void *frames)
{
    void (*real)(void *) = next_find_now(name);
    if (real)
        real(frames);
}

HOOK void __register_frame(void *frames)
{
    startup_mode();
    pass_on("__register_frame", frames);
    bool was_busy = thread_enter();
    generated_code_add(frames);
    thread_leave(was_busy);
}

HOOK void __deregister_frame(void *frames)
{
    startup_mode();
    bool was_busy = thread_enter();
    generated_code_remove(frames);
    thread_leave(was_busy);
    pass_on("__deregister_frame", frames);
}
