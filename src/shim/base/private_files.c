#include "shim/base/private_files.h"

#include "shim/base/os.h"
#include "shim/base/raw_thread.h"

enum { STACK_SIZE = 32 << 10 };

struct task {
    void (*work)(void *);
    void *context;
};

static void start(void *argument)
{
    const struct task *task = argument;
    os_leave_descriptors();
    task->work(task->context);
}

bool private_files_run(void (*work)(void *), void *context)
{
    static char stack[STACK_SIZE] __attribute__((aligned(16)));
    struct task task = {work, context};
    return raw_thread_run(start, &task, stack + sizeof stack);
}
