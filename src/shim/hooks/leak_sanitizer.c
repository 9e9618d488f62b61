/* LeakSanitizer's interface, which programs call if it is there. A program may test for one
 * function and call another, so all are here. Behind a real sanitizer they are its own. */
#include "shim/hooks/startup.h"
#include "shim/output/scan.h"
#include "shim/reach/tracking.h"

static void *sanitizers(const char *name)
{
    startup_mode();
    return next.ignore_leak ? elf_object_function(&next.allocator, name) : NULL;
}

HOOK void __lsan_ignore_object(const void *block)
{
    startup_mode();
    if (next.ignore_leak)
        next.ignore_leak(block);
    else if (tracking_is_on && block)
        recorder_ignore(block);
}

HOOK void __lsan_disable(void)
{
    void (*real)(void) = sanitizers(__func__);
    if (real)
        real();
    else
        thread_self.ignores_blocks++;
}

HOOK void __lsan_enable(void)
{
    void (*real)(void) = sanitizers(__func__);
    if (real)
        real();
    else
        thread_self.ignores_blocks -= thread_self.ignores_blocks > 0;
}

/* It stands in for the check at exit. Losses do not end the program here. */
HOOK void __lsan_do_leak_check(void)
{
    void (*real)(void) = sanitizers(__func__);
    (real ?: scan_before_teardown)();
}

/* A program that passes without the profiler must pass with it. */
HOOK int __lsan_do_recoverable_leak_check(void)
{
    int (*real)(void) = sanitizers(__func__);
    return real ? real() : 0;
}

/* Every mapping is a root already. */
HOOK void __lsan_register_root_region(const void *start, size_t size)
{
    void (*real)(const void *, size_t) = sanitizers(__func__);
    if (real)
        real(start, size);
}

HOOK void __lsan_unregister_root_region(const void *start, size_t size)
{
    void (*real)(const void *, size_t) = sanitizers(__func__);
    if (real)
        real(start, size);
}
