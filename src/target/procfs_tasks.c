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

struct word_search {
    int pid;
    void (*visit)(void *context, uintptr_t word);
    void *context;
};

/* An epoll set's "tfd:  5 events:  19 data:  55d0c0de1230  pos:0 ino:3f sdev:e", or a timer's
 * "signal: 14/000055d0c0de1230". */
static bool read_word_line(const char *line, void *context)
{
    const struct word_search *search = context;
    const char *label = strncmp(line, "tfd:", 4) == 0      ? "data:"
                        : strncmp(line, "signal:", 7) == 0 ? "/"
                                                           : NULL;
    const char *word = label ? strstr(line, label) : NULL;
    if (word) {
        word += strlen(label);
        word += strspn(word, " ");
        search->visit(search->context, proc_text_number(&word, 16));
    }
    return true;
}

static void read_words(struct word_search *search, const char *name)
{
    char text[4096];
    procfs_tasks_path(text, sizeof text, search->pid, name);
    os_read_lines(text, text, sizeof text, read_word_line, search);
}

/* tee copies what waits in a pipe, and leaves it there. Messages need not be aligned. */
static void read_pipe(const struct word_search *search, int folder, const char *number)
{
    struct stat link;
    /* As a reader of a pipe that the process only writes to, we could spare it an EPIPE. */
    if (OS_CALL(SYS_newfstatat, folder, number, &link, AT_SYMLINK_NOFOLLOW) != 0 ||
        !(link.st_mode & S_IRUSR))
        return;
    const int theirs = (int)OS_CALL(SYS_openat, folder, number, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int copy[2];
    if (theirs >= 0 && OS_CALL(SYS_pipe2, copy, O_NONBLOCK | O_CLOEXEC) == 0) {
        OS_CALL(SYS_fcntl, copy[1], F_SETPIPE_SZ, OS_CALL(SYS_fcntl, theirs, F_GETPIPE_SZ));
        OS_CALL(SYS_tee, theirs, copy[1], INT32_MAX, SPLICE_F_NONBLOCK);
        uint8_t bytes[4096];
        uint64_t word = 0;
        for (long length; (length = OS_CALL(SYS_read, copy[0], bytes, sizeof bytes)) > 0;)
            for (long i = 0; i < length; i++)
                search->visit(search->context, word = word >> 8 | (uint64_t)bytes[i] << 56);
        os_close(copy[0]);
        os_close(copy[1]);
    }
    if (theirs >= 0)
        os_close(theirs);
}

static void visit_descriptor(int folder, const char *number, void *context)
{
    struct word_search *search = context;
    char name[PATH_SIZE] = "";
    OS_CALL(SYS_readlinkat, folder, number, name, sizeof name - 1);
    if (search->pid && strncmp(name, "pipe:", 5) == 0)
        read_pipe(search, folder, number);
    if (strcmp(name, "anon_inode:[eventpoll]") == 0 &&
        emit_string(name, sizeof name, "fdinfo/%s", number))
        read_words(search, name);
}

void procfs_tasks_kernel_words(int pid, void (*visit)(void *context, uintptr_t word), void *context)
{
    struct word_search search = {pid, visit, context};
    list_folder(pid, "fd", visit_descriptor, &search);
    read_words(&search, "timers");
}
