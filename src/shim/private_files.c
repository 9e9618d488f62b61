#include "shim/private_files.h"

#include "shim/os.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

enum { CLOSE_IN_NEW_TABLE = 2, STACK_SIZE = 32 << 10 };

struct task {
    void (*work)(void *);
    void *context;
};

static int start(void *argument)
{
    const struct task *task = argument;
    /* Before Linux 5.9 this fails, and the table stays shared. */
    OS_CALL(SYS_close_range, 0, ~0U, CLOSE_IN_NEW_TABLE);
    task->work(task->context);
    return 0;
}

/* gcc has the builtin for x86-64 only from version 11. */
static void *thread_pointer(void)
{
#ifdef __x86_64__
    void *pointer;
    __asm__("movq %%fs:0, %0" : "=r"(pointer));
    return pointer;
#else
    return __builtin_thread_pointer();
#endif
}

bool private_files_run(void (*work)(void *), void *context)
{
    static char stack[STACK_SIZE] __attribute__((aligned(16)));
    /* A pthread would allocate. These are a pthread's flags, which emulators and sandboxes know. */
    const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                      CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
    struct task task = {work, context};
    pid_t running = 0;

    /* No handler may run here while the thread-local data is lent out. */
    uint64_t mask = os_block_signals(UINT64_MAX);
    int saved = errno;
    bool started =
        clone(start, stack + sizeof stack, flags, &task, &running, thread_pointer(), &running) > 0;
    for (pid_t id; started && (id = __atomic_load_n(&running, __ATOMIC_ACQUIRE));)
        OS_CALL(SYS_futex, &running, FUTEX_WAIT, id, NULL);
    errno = saved;
    os_restore_signals(mask);
    return started;
}
