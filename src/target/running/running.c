#include "target/running/running.h"

#include "common/os_call.h"
#include "target/headroom.h"
#include "target/procfs_tasks.h"

#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SETTLING_STEPS = 20, SETTLING_MICROSECONDS = 1000 };

/* The others fail with EINTR, as epoll_wait does, or return early, as a long write does. A socket
 * with a timeout would fail too, and a terminal may have one. */
static bool is_resumed_exactly(int pid, int task, const struct proc_text_call *call)
{
#ifdef __x86_64__
    static const long CALLS[] = {SYS_futex,    SYS_nanosleep,     SYS_clock_nanosleep,
                                 SYS_poll,     SYS_ppoll,         SYS_select,
                                 SYS_pselect6, SYS_pause,         SYS_wait4,
                                 SYS_waitid,   SYS_rt_sigsuspend, SYS_restart_syscall};
    /* These go on as restart_syscall, which a filter may answer by killing the process. */
    if ((call->number == SYS_nanosleep || call->number == SYS_clock_nanosleep ||
         call->number == SYS_poll || (call->number == SYS_futex && call->arguments[3])) &&
        thread_stop_has_filter(pid, task))
        return false;
    for (size_t i = 0; i < sizeof CALLS / sizeof *CALLS; i++)
        if (call->number == CALLS[i])
            return true;
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%lu", pid, call->arguments[0]);
    return call->number == SYS_read && stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
#else
    (void)pid, (void)task, (void)call;
    return false;
#endif
}

/* Should the tool die meanwhile, the kernel lets the thread go on. */
static void ask(int pid, int task, struct target_thread *thread)
{
    int status = 0;
    if (ptrace(PTRACE_SEIZE, task, NULL, NULL) != 0)
        return;
    /* On a busy machine the thread would otherwise wait out the tool's turn in the queue. */
    struct sched_param usual = {0};
    const int policy = sched_getparam(0, &usual) == 0 ? sched_getscheduler(0) : SCHED_OTHER;
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1});
    if (ptrace(PTRACE_INTERRUPT, task, NULL, NULL) == 0 && waitpid(task, &status, __WALL) == task &&
        WIFSTOPPED(status))
        thread_stop_read(pid, task, status, thread);
    thread_stop_end(thread_stop_of(task, status));
    sched_setscheduler(0, policy, &usual);
}

/* The kernel does not discard an ignored signal, such as SIGCHLD, that is sent to a traced thread.
 * It wakes another thread with it, so every thread must be in a wait that bears that. */
static bool may_trace(int pid, DIR *tasks)
{
    struct proc_text_call call;
    for (const struct dirent *entry; (entry = readdir(tasks));) {
        const int task = (int)strtol(entry->d_name, NULL, 10);
        if (task &&
            !(procfs_tasks_read_call(pid, task, &call) && is_resumed_exactly(pid, task, &call)))
            return false;
    }
    return true;
}

static void ask_all(struct running *running, int pid)
{
    char path[64];
    procfs_tasks_path(path, sizeof path, pid, "task");
    DIR *folder = opendir(path);
    if (!folder)
        return;
    const bool may_ask = may_trace(pid, folder);
    rewinddir(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const int task = (int)strtol(entry->d_name, NULL, 10);
        struct proc_text_call call;
        if (!task || !procfs_tasks_read_call(pid, task, &call))
            continue;
        struct target_thread thread = {
            {.sp = call.sp, .registers = {[TARGET_SP] = call.sp, [TARGET_PC] = call.pc}},
            .state = TARGET_BLOCKED};
        if (may_ask && is_resumed_exactly(pid, task, &call))
            ask(pid, task, &thread);
        SCRATCH_PUSH(running->procfs.target.scratch, &running->asked, thread);
    }
    closedir(folder);
}

/* A thread that is at the same depth in its stack is probably in the same call. Its registers are
 * then worth having as roots, but are sure only if nothing has run. */
static bool refresh(struct target *target)
{
    struct running *running = (struct running *)target;
    if (!running->inner->refresh(target))
        return false;
    const bool is_still =
        running->switches != UINT64_MAX && running->procfs.switches == running->switches;
    for (size_t i = 0; i < target->threads.count; i++) {
        struct target_thread *thread = &target->threads.items[i];
        for (size_t step = 0; thread->captured.sp && step < running->asked.count; step++) {
            const struct target_thread *asked =
                &running->asked.items[(i + step) % running->asked.count];
            if (asked->captured.registers[TARGET_SP] != thread->captured.sp)
                continue;
            memcpy(thread->captured.registers, asked->captured.registers,
                   sizeof asked->captured.registers);
            if (is_still) {
                thread->state = asked->state;
                thread->captured.sp = asked->captured.sp;
            }
            break;
        }
    }
    return true;
}

uint64_t running_count_switches(const struct running *running)
{
    const struct procfs_activity activity =
        procfs_tasks_read(running->procfs.files->pid, &running->procfs.waiter, NULL);
    return activity.is_running || !activity.is_listed ? UINT64_MAX : activity.switches;
}

void running_start(struct running *running, const struct procfs_files *files,
                   struct scratch *scratch)
{
    *running = (struct running){.switches = UINT64_MAX};
    procfs_start(&running->procfs, files, scratch, (size_t)getpagesize());
    running->inner = running->procfs.target.methods;
    running->methods = *running->inner;
    running->methods.refresh = refresh;
    running->procfs.target.methods = &running->methods;
    ask_all(running, files->pid);
    for (int step = 0; step < SETTLING_STEPS && running->switches == UINT64_MAX; step++) {
        usleep(SETTLING_MICROSECONDS);
        running->switches = running_count_switches(running);
    }
}

static const void *view(struct target *target, uintptr_t address, size_t size)
{
    return core_parts_view(&((struct running *)target)->copy, address, size);
}

/* Returns their size in all. */
static uint64_t list_written_parts(struct running *running)
{
    enum { LARGEST_PART = 64 << 20 };
    struct target *target = &running->procfs.target;
    struct scratch *memory = &running->copy_memory;
    uint64_t total = 0;
    memory->map = target->scratch->map;
    memory->unmap = target->scratch->unmap;
    running->copy.count = 0;
    for (size_t i = 0; i < target->mappings.count; i++) {
        struct span rest = target->mappings.items[i].span, part;
        while (!target->mappings.items[i].is_shared &&
               !span_is_empty(part = target->methods->first_written(target, rest, LARGEST_PART))) {
            SCRATCH_PUSH(memory, &running->copy, {part, NULL});
            total += span_size(part);
            rest.start = part.end;
        }
    }
    return total;
}

/* Running out would have the kernel kill something, and that might be the process. */
static void make_room(struct running *running, uint64_t size)
{
    enum { SHARE_OF_HEADROOM = 3 };
    running->room = size <= headroom_bytes() / SHARE_OF_HEADROOM
                        ? scratch_get(&running->copy_memory, size)
                        : NULL;
    running->room_size = running->room ? size : 0;
}

void running_prepare_copy(struct running *running)
{
    enum { SPARE_SHARE = 16, SPARE_BYTES = 4 << 20 };
    const uint64_t total = list_written_parts(running);
    make_room(running, total + total / SPARE_SHARE + SPARE_BYTES);
    for (uint64_t at = 0; at < running->room_size; at += running->procfs.target.page_size)
        running->room[at] = 1;
}

void running_copy(struct running *running)
{
    struct target *target = &running->procfs.target;
    const uint64_t total = list_written_parts(running);
    if (total > running->room_size)
        make_room(running, total);
    uint8_t *bytes = running->room;
    for (size_t i = 0; bytes && i < running->copy.count; i++) {
        struct core_part *part = &running->copy.items[i];
        part->bytes = bytes;
        part->span.end = part->span.start + target->methods->read(target, part->span.start, bytes,
                                                                  span_size(part->span));
        bytes += span_size(part->span);
    }
    target->view = bytes ? view : NULL;
}

void running_drop_copy(struct running *running)
{
    if (running->is_frozen)
        return;
    running->procfs.target.view = NULL;
    running->copy = (core_parts){0};
    running->room = NULL;
    running->room_size = 0;
    scratch_release(&running->copy_memory);
}

bool running_is_still(const struct running *running)
{
    return running->is_frozen || (running->switches != UINT64_MAX &&
                                  running_count_switches(running) == running->switches);
}
