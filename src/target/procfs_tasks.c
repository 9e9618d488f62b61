#include "target/procfs_tasks.h"

#include "common/os_call.h"
#include "common/proc_text.h"

#include <fcntl.h>

enum { PATH_SIZE = 64, FOLDER_WORDS = 256 };

void procfs_tasks_path(char *path, size_t size, int pid, const char *name)
{
    if (pid)
        emit_string(path, size, "/proc/%d/%s", pid, name);
    else
        emit_string(path, size, "/proc/self/%s", name);
}

static bool list_folder(int pid, const char *name, void (*visit)(int, const char *, void *),
                        void *context)
{
    char path[PATH_SIZE];
    uint64_t entries[FOLDER_WORDS];
    procfs_tasks_path(path, sizeof path, pid, name);
    return os_list_folder(path, (char *)entries, sizeof entries, visit, context);
}

struct status {
    char name[16], state;
    uint64_t inner_id, switches, pending_signals, blocked_signals;
};

static bool read_status_line(const char *line, void *context)
{
    struct status *status = context;
    const char *last = strrchr(line, '\t');
    if (!last++)
        return true;
    if (strncmp(line, "Name:", 5) == 0)
        emit_string(status->name, sizeof status->name, "%s", last);
    else if (strncmp(line, "State:", 6) == 0)
        status->state = *last;
    else if (strncmp(line, "Pid:", 4) == 0 || strncmp(line, "NSpid:", 6) == 0)
        status->inner_id = proc_text_number(&last, 10);
    else if (strncmp(line, "SigPnd:", 7) == 0 || strncmp(line, "ShdPnd:", 7) == 0)
        status->pending_signals |= proc_text_number(&last, 16);
    else if (strncmp(line, "SigBlk:", 7) == 0)
        status->blocked_signals = proc_text_number(&last, 16);
    else if (strstr(line, "voluntary_ctxt_switches:"))
        status->switches += proc_text_number(&last, 10);
    return true;
}

/* False if the thread has ended. */
static bool read_status(int pid, const char *task, struct status *status)
{
    char name[PATH_SIZE], text[8192];
    *status = (struct status){.state = 'X'};
    emit_string(name, sizeof name, "task/%s/status", task);
    procfs_tasks_path(text, sizeof text, pid, name);
    if (*task != '.')
        os_read_lines(text, text, sizeof text, read_status_line, status);
    /* Without its count, nothing shows that it has stood still. */
    if (status->state != 'X' && status->state != 'Z' && !status->switches)
        status->state = 'R';
    return status->state != 'X' && status->state != 'Z';
}

bool procfs_tasks_read_call(int pid, int task, struct proc_text_call *call)
{
    char name[PATH_SIZE], text[256];
    emit_string(name, sizeof name, "task/%d/syscall", task);
    procfs_tasks_path(text, sizeof text, pid, name);
    os_read_file(text, text, sizeof text);
    return proc_text_call(text, call);
}

/* glibc lets none of the program's threads block signal 33. */
static bool is_shims(const struct status *status)
{
    return strncmp(status->name, "heapsamp", 8) == 0 && status->blocked_signals & os_signal_bit(33);
}

struct listing {
    int pid, reader_id, living;
    const struct captured_thread *waiter;
    struct target *target;
    struct procfs_activity activity;
};

static void visit_task(int folder, const char *task, void *context)
{
    (void)folder;
    struct listing *listing = context;
    struct status status;
    if (!read_status(listing->pid, task, &status))
        return;
    /* Its threads then end one by one, and what their stacks hold would look lost. */
    listing->activity.is_dying |= (status.pending_signals & os_signal_bit(SIGKILL)) != 0;
    struct target_thread thread = {{.id = (int64_t)status.inner_id}, TARGET_RUNNING, ""};
    memcpy(thread.name, status.name, sizeof thread.name);
    if (thread.captured.id == listing->waiter->id) {
        thread.captured = *listing->waiter;
        thread.state = TARGET_CAPTURED;
    } else if (thread.captured.id == listing->reader_id || is_shims(&status)) {
        return;
    } else {
        listing->activity.switches += status.switches + (status.inner_id << 32);
        listing->activity.is_running |= status.state == 'R';
        thread.state = status.state == 'R' ? TARGET_RUNNING : TARGET_BLOCKED;
    }
    /* A call's arguments are no roots: those that it does not use are stale, and would hide a loss.
     */
    struct proc_text_call call;
    if (listing->target && thread.state == TARGET_BLOCKED &&
        procfs_tasks_read_call(listing->pid, (int)proc_text_number(&task, 10), &call))
        thread.captured.sp = call.sp;
    if (listing->target)
        SCRATCH_PUSH(listing->target->scratch, &listing->target->threads, thread);
}

struct procfs_activity procfs_tasks_read(int pid, const struct captured_thread *waiter,
                                         struct target *target)
{
    struct listing listing = {pid, pid ? 0 : (int)OS_CALL(SYS_gettid), .waiter = waiter,
                              .target = target};
    listing.activity.is_listed = list_folder(pid, "task", visit_task, &listing);
    return listing.activity;
}

static void note_living(int folder, const char *task, void *context)
{
    (void)folder;
    struct listing *listing = context;
    struct status status;
    if (!listing->living && read_status(listing->pid, task, &status))
        listing->living = (int)proc_text_number(&task, 10);
}

int procfs_tasks_find_living(int pid)
{
    struct listing listing = {.pid = pid};
    list_folder(pid, "task", note_living, &listing);
    return listing.living;
}

struct epoll_search {
    int pid;
    void (*visit)(void *context, uintptr_t word);
    void *context;
};

/* "tfd:  5 events:  19 data:  55d0c0de1230  pos:0 ino:3f sdev:e" */
static bool read_epoll_line(const char *line, void *context)
{
    const struct epoll_search *search = context;
    if (strncmp(line, "tfd:", 4) == 0)
        search->visit(search->context, proc_text_number_after(line, "data:", 16));
    return true;
}

static void visit_descriptor(int folder, const char *number, void *context)
{
    static const char EPOLL[] = "anon_inode:[eventpoll]";
    const struct epoll_search *search = context;
    char name[PATH_SIZE], text[4096];
    if (OS_CALL(SYS_readlinkat, folder, number, name, sizeof name) != sizeof EPOLL - 1 ||
        memcmp(name, EPOLL, sizeof EPOLL - 1) != 0)
        return;
    emit_string(name, sizeof name, "fdinfo/%s", number);
    procfs_tasks_path(text, sizeof text, search->pid, name);
    os_read_lines(text, text, sizeof text, read_epoll_line, context);
}

void procfs_tasks_epoll_words(int pid, void (*visit)(void *context, uintptr_t word), void *context)
{
    list_folder(pid, "fd", visit_descriptor, &(struct epoll_search){pid, visit, context});
}
