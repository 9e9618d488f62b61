#include "shim/hooks/interpreters.h"

#include "shim/base/run.h"
#include "shim/base/thread.h"
#include "shim/loader/next.h"
#include "shim/loader/rebind.h"
#include "shim/output/scan.h"
#include "shim/python/python.h"
#include "shim/reach/tracking.h"

#include <string.h>

static void (*real_exit)(void *result);

/* Python ends its daemon threads as it finalizes, and their stacks would go with them. */
static void exit_thread(void *result)
{
    scan_if_python_ends();
    real_exit(result);
}

static char *(*real_getenv)(const char *name);

/* The JIT's code does not keep a frame's line up to date, and in 3.14 it cannot be unwound. */
static char *get_variable(const char *name)
{
    static char off[] = "0";
    return python_has_frames() && !run.favours_time && strcmp(name, "PYTHON_JIT") == 0
               ? off
               : real_getenv(name);
}

static void connect_python(void)
{
    const struct rebinding hooks[] = {{"getenv", get_variable}, {"pthread_exit", exit_thread}};
    real_getenv = next_find_now(hooks[0].name);
    real_exit = real_getenv ? next_find_now(hooks[1].name) : NULL;
    for (struct elf_object object = {0}; real_exit && elf_object_next(&object);) {
        if (object.dynamic == modules_at(interpreter.module)->dynamic)
            rebind_imports(&object, hooks, tracking_is_on ? 2 : 1);
    }
}

static int (*real_run_ruby)(void *program);
static void (*add_ruby_end)(void (*function)(uintptr_t), uintptr_t argument);

static void at_ruby_end(uintptr_t unused)
{
    (void)unused;
    scan_before_teardown();
}

/* Ruby runs its `at_exit` blocks last to first, so ours follows all of the program's. */
static int run_ruby(void *program)
{
    add_ruby_end(at_ruby_end, 0);
    return real_run_ruby(program);
}

static void connect_ruby(void)
{
    const struct rebinding hook = {"ruby_run_node", run_ruby};
    struct elf_object program;
    elf_object_open_link(&program, elf_object_list());
    if ((real_run_ruby = next_find_now(hook.name)) &&
        (add_ruby_end = next_find_now("rb_set_end_proc")))
        rebind_imports(&program, &hook, 1);
}

void interpreters_connect(void)
{
    bool was_busy = thread_enter();
    if (python_has_frames())
        connect_python();
    if (tracking_is_on)
        connect_ruby();
    thread_leave(was_busy);
}
