#include "shim/base/private_files.h"

#include "shim/base/lock.h"
#include "shim/base/raw_thread.h"

#include <fcntl.h>

enum { STACK_SIZE = 32 << 10 };

struct task {
    void (*work)(void *);
    void *context;
};

static bool has_failed;

void private_files_take(void)
{
    os_leave_descriptors();
    lock_deputy = (int32_t)OS_CALL(SYS_gettid);
}

static void start(void *argument)
{
    const struct task *task = argument;
    private_files_take();
    lock_tell_holder();
    task->work(task->context);
}

bool private_files_run(void (*work)(void *), void *context)
{
    static char shared[STACK_SIZE] __attribute__((aligned(16)));
    static bool is_taken;
    if (lock_deputy) {
        work(context);
        return true;
    }
    char *stack = __atomic_test_and_set(&is_taken, __ATOMIC_ACQUIRE) ? os_map(STACK_SIZE) : shared;
    struct task task = {work, context};
    thread_id(); /* Or the other thread's would be remembered. */
    const uint64_t mask = os_block_signals(UINT64_MAX);
    lock_deputy = -1; /* until that thread has run, which may take long */
    lock_tell_holder();
    const bool has_run = stack && raw_thread_run(start, &task, stack + STACK_SIZE);
    lock_deputy = 0;
    lock_tell_holder();
    os_restore_signals(mask);
    if (stack == shared)
        __atomic_clear(&is_taken, __ATOMIC_RELEASE);
    else
        os_unmap(stack, STACK_SIZE);
    if (!has_run)
        __atomic_store_n(&has_failed, true, __ATOMIC_RELAXED);
    return has_run;
}

/* libc cannot tell before 2.32, nor once threads have ended or been left behind by a fork. */
static __attribute__((noinline)) bool has_other_threads(void)
{
    struct stat tasks;
    if (thread_is_programs_only())
        return false;
    if (OS_CALL(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) != 0)
        return &__libc_single_threaded;
    return tasks.st_nlink > 3; /* one for each thread, and two for the folder itself */
}

static __attribute__((unused)) void run_unnoticed(void (*work)(void *), void *context)
{
    if ((lock_deputy || has_other_threads()) && private_files_run(work, context))
        return;
    /* A signal handler may reopen a file too. */
    const uint64_t mask = os_block_signals(OS_DEFERRABLE_SIGNALS);
    work(context);
    os_restore_signals(mask);
}

void private_files_connect(void)
{
#ifndef __SANITIZE_THREAD__ /* Instrumented code cannot run on a thread that it does not know. */
    os_set_file_runner(run_unnoticed);
#endif
}

bool private_files_are_unnoticed(void)
{
    return lock_deputy || __atomic_load_n(&has_failed, __ATOMIC_RELAXED) || !has_other_threads();
}
