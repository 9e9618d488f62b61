#include "shim/base/private_files.h"

#include "shim/base/os.h"
#include "shim/base/raw_thread.h"

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

enum { CLOSE_IN_NEW_TABLE = 2, STACK_SIZE = 32 << 10 };

struct task {
    void (*work)(void *);
    void *context;
};

static void start(void *argument)
{
    const struct task *task = argument;
    /* Before Linux 5.9 this fails, and the table stays shared. */
    OS_CALL(SYS_close_range, 0, ~0U, CLOSE_IN_NEW_TABLE);
    task->work(task->context);
}

bool private_files_run(void (*work)(void *), void *context)
{
    static char stack[STACK_SIZE] __attribute__((aligned(16)));
    struct task task = {work, context};
    return raw_thread_run(start, &task, stack + sizeof stack);
}
