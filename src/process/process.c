#include "process/process.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/proc_text.h"
#include "common/units.h"
#include "util/cursor.h"
#include "util/intern.h"

enum { STAT_PARENT = 4, STAT_EXIT_CODE = 52 };

char *process_file(pid_t pid, const char *name, size_t *size)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    VECTOR(char) text = {0};
    char block[4096];
    ssize_t length;
    while ((length = read(file, block, sizeof(block))) > 0)
        vector_append(&text, block, length);
    int cause = errno;
    close(file);
    if (length < 0) {
        vector_free(&text);
        errno = cause;
        return NULL;
    }
    if (size)
        *size = text.count;
    vector_push(&text, '\0');
    return text.items;
}

/* The number in a column of a line of /proc/PID/status, or in its last if it has fewer. */
static uint64_t status_number(const char *status, const char *key, size_t column, uint64_t absent)
{
    const char *line = strstr(status, key);
    if (!line)
        return absent;
    struct cursor rest = cursor_of(line + strlen(key));
    uint64_t number = absent;
    for (size_t i = 0; i <= column; i++) {
        cursor_skip_blanks(&rest);
        if (!cursor_unsigned(&rest, &number))
            break;
    }
    return number;
}

uint64_t process_status_number(pid_t pid, const char *key, int base)
{
    char *status = process_file(pid, "status", NULL);
    const uint64_t number = proc_text_number_after(status ?: "", intern_format("\n%s:", key), base);
    free(status);
    return number;
}

bool process_list_numbers(const char *path, struct process_ids *numbers)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (isdigit((unsigned char)*entry->d_name))
            vector_push(numbers, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(folder);
    return true;
}

void process_list_threads(pid_t pid, struct process_ids *threads)
{
    process_list_numbers(intern_format("/proc/%d/task", pid), threads);
}

static bool read_stat(pid_t pid, struct process *process)
{
    char *stat = process_file(pid, "stat", NULL);
    if (!stat)
        return false;
    char state = *proc_text_stat_field(stat, PROC_STAT_STATE);
    /* A main thread that has left before the others is a zombie too. */
    bool is_running = state && ((state != 'Z' && state != 'X') ||
                                proc_text_stat_number(stat, PROC_STAT_THREADS) > 1);
    const char *name = strchr(stat, '('), *name_end = strrchr(stat, ')');
    if (name && name_end)
        snprintf(process->name, sizeof(process->name), "%.*s", (int)(name_end - name - 1),
                 name + 1);
    process->pid = pid;
    process->parent = proc_text_stat_number(stat, STAT_PARENT);
    process->started = proc_text_stat_number(stat, PROC_STAT_STARTED);
    process->is_stopped = state == 'T' || state == 't';
    free(stat);
    return is_running;
}

pid_t process_parse_pid(const char *text)
{
    struct cursor digits = cursor_of(text);
    uint64_t pid;
    return cursor_unsigned(&digits, &pid) && cursor_done(digits) && pid <= INT_MAX ? (pid_t)pid : 0;
}

bool process_read(pid_t pid, struct process *process)
{
    *process = (struct process){0};
    char *status = pid > 0 ? process_file(pid, "status", NULL) : NULL;
    if (!status)
        return false;
    pid = status_number(status, "\nTgid:", 0, pid);
    process->inner_pid = status_number(status, "\nNStgid:", SIZE_MAX - 1, pid);
    process->user = status_number(status, "\nUid:", 1, 0);
    free(status);
    return read_stat(pid, process);
}

bool process_refresh(struct process *process)
{
    struct process now = *process;
    if (!read_stat(process->pid, &now) || now.started != process->started)
        return false;
    *process = now;
    return true;
}

bool process_runs_program(struct process *process)
{
    char first;
    return process_refresh(process) &&
           (readlink(intern_format("/proc/%d/exe", process->pid), &first, 1) > 0 ||
            errno != ENOENT);
}

const char *process_title(pid_t pid)
{
    size_t size = 0;
    char *text = process_file(pid, "cmdline", &size);
    const char *title = text ? intern_bytes(text, proc_text_title(text, size)) : "";
    free(text);
    return title;
}

int process_open_handle(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

int process_wait_status(const struct process *process, int handle)
{
    char *stat = process_file(process->pid, "stat", NULL);
    /* 0 is also what a caller without permission gets. */
    const int status = stat && proc_text_stat_number(stat, PROC_STAT_STARTED) == process->started
                           ? (int)proc_text_stat_number(stat, STAT_EXIT_CODE)
                           : 0;
    free(stat);
    /* The kernel's PIDFD_GET_INFO, which Debian 12's headers lack. */
    enum { HAS_EXIT = 1 << 3 };
    struct {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t status;
    } info = {.mask = HAS_EXIT};
    if (ioctl(handle, _IOWR(0xff, 11, info), &info) == 0 && info.mask & HAS_EXIT)
        return info.status;
    return status ?: -1;
}

static const char *signal_name(int number)
{
#if __GLIBC_PREREQ(2, 32)
    if (sigabbrev_np(number))
        return intern_format("SIG%s", sigabbrev_np(number));
#endif
    return intern_format("signal %d", number);
}

const char *process_describe_ending(int wait_status)
{
    const int number = WTERMSIG(wait_status);
    if (!WIFSIGNALED(wait_status))
        return intern_format("exited with status %d", WEXITSTATUS(wait_status));
    if (number == SIGKILL)
        return "was killed by SIGKILL";
    return intern_format("was killed by %s (%s%s)", signal_name(number), strsignal(number),
                         WCOREDUMP(wait_status) ? ", core dumped" : "");
}

void process_list_children(pid_t parent, struct process_list *children)
{
    struct process_ids pids = {0};
    process_list_numbers("/proc", &pids);
    for (size_t i = 0; i < pids.count; i++) {
        struct process process;
        if (read_stat(pids.items[i], &process) && process.parent == parent &&
            process_read(pids.items[i], &process))
            vector_push(children, process);
    }
    vector_free(&pids);
}

const char *process_variable(pid_t pid, const char *name)
{
    size_t size = 0, length = strlen(name);
    char *all = process_file(pid, "environ", &size);
    const char *value = NULL;
    for (size_t at = 0; all && at < size && !value; at += strlen(all + at) + 1)
        if (strncmp(all + at, name, length) == 0 && all[at + length] == '=')
            value = intern(all + at + length + 1);
    free(all);
    return value;
}

bool process_has_own_namespace(pid_t pid, const char *kind)
{
    char ours[64], theirs[64];
    snprintf(ours, sizeof(ours), "/proc/self/ns/%s", kind);
    snprintf(theirs, sizeof(theirs), "/proc/%d/ns/%s", pid, kind);
    struct stat our_status, their_status;
    return stat(ours, &our_status) == 0 && stat(theirs, &their_status) == 0 &&
           our_status.st_ino != their_status.st_ino;
}

double process_age(const struct process *process)
{
    return (double)process_clock(CLOCK_BOOTTIME) / NANOSECONDS_PER_SECOND -
           (double)process->started / (double)sysconf(_SC_CLK_TCK);
}

uint64_t process_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NANOSECONDS_PER_SECOND + now.tv_nsec;
}

void process_offer_to_oom_killer(void)
{
    FILE *file = fopen("/proc/self/oom_score_adj", "we");
    if (!file)
        return;
    fputs("1000", file);
    fclose(file);
}
