/* running_freeze: the process as it was at one instant. */
#include "target/running/running.h"

#include "common/os_call.h"
#include "target/procfs_tasks.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* A thread that the kernel holds, as in vfork or on a hung disk, must not keep the rest stopped. */
static const char *stop_thread(struct running *running, int task)
{
    enum { PATIENCE = 1000000000, POLL_MICROSECONDS = 20 };
    struct scratch *scratch = running->procfs.target.scratch;
    const int pid = running->procfs.files->pid;
    int status = 0;
    char path[64], text[512] = "";
    if (ptrace(PTRACE_SEIZE, task, NULL, NULL) != 0) {
        const int failure = errno;
        snprintf(path, sizeof path, "/proc/%d/task/%d/status", pid, task);
        os_read_file(path, text, sizeof text);
        return failure == ESRCH || !*text || strstr(text, "State:\tZ") || strstr(text, "State:\tX")
                   ? NULL
                   : "ptrace is not permitted, or a debugger has it";
    }
    ptrace(PTRACE_INTERRUPT, task, NULL, NULL);
    for (const uint64_t began = now(); waitpid(task, &status, __WALL | WNOHANG) == 0;
         usleep(POLL_MICROSECONDS))
        if (now() - began > PATIENCE)
            return "one of its threads is held in the kernel";
    if (WIFSTOPPED(status)) {
        struct target_thread thread = {.state = TARGET_BLOCKED};
        thread_stop_read(pid, task, status, &thread);
        SCRATCH_PUSH(scratch, &running->asked, thread);
        SCRATCH_PUSH(scratch, &running->stops, thread_stop_of(task, status));
    }
    return NULL;
}

/* A thread may start another until it is stopped, so the list is read until it has no new one. The
 * first thread is stopped last and let go first: while it is traced, signals that the process
 * ignores break the others' waits. */
static const char *stop_all(struct running *running)
{
    char path[64];
    const char *failure = NULL;
    const int pid = running->procfs.files->pid;
    procfs_tasks_path(path, sizeof path, pid, "task");
    for (size_t before = SIZE_MAX; !failure && before != running->stops.count;) {
        const bool is_first_round = before == SIZE_MAX;
        before = running->stops.count;
        DIR *folder = opendir(path);
        for (const struct dirent *entry; folder && !failure && (entry = readdir(folder));) {
            const int task = (int)strtol(entry->d_name, NULL, 10);
            size_t known = 0;
            while (known < before && running->stops.items[known].task != task)
                known++;
            if (task && task != pid && known == before)
                failure = stop_thread(running, task);
        }
        if (folder)
            closedir(folder);
        if (is_first_round && !failure)
            failure = stop_thread(running, pid);
    }
    return failure;
}

static bool is_unchanged(struct target *target)
{
    return !target->is_gone;
}

static bool has_never_run(struct target *target)
{
    (void)target;
    return false;
}

/* What is not in the copy had not been written to, or is shared. */
static size_t read_copy(struct target *target, uintptr_t address, void *buffer, size_t size)
{
    const struct running *running = (struct running *)target;
    size_t done = 0;
    for (size_t step = 1; done < size && step; done += step) {
        const uintptr_t at = address + done;
        const size_t index = SPANS_FIRST_ABOVE(&running->copy, at);
        const struct core_part *part =
            index < running->copy.count ? &running->copy.items[index] : NULL;
        const bool is_copied = part && part->span.start <= at;
        const uintptr_t end = !part ? UINTPTR_MAX : is_copied ? part->span.end : part->span.start;
        const struct target_mapping *mapping = target_mapping_at(target, at);
        step = end - at < size - done ? end - at : size - done;
        if (!is_copied && mapping && mapping->span.end - at < step)
            step = mapping->span.end - at;
        if (is_copied)
            memcpy((char *)buffer + done, part->bytes + (at - part->span.start), step);
        else if (mapping && mapping->may_hold_pointers && !mapping->inode && !mapping->is_shared)
            memset((char *)buffer + done, 0, step);
        else
            step = mapping ? running->inner->read(target, at, (char *)buffer + done, step) : 0;
    }
    return done;
}

static struct span first_copied(struct target *target, struct span span, size_t most)
{
    const struct running *running = (struct running *)target;
    const size_t index = SPANS_FIRST_ABOVE(&running->copy, span.start);
    const struct span copied = index < running->copy.count
                                   ? span_overlap(span, running->copy.items[index].span)
                                   : (struct span){0, 0};
    const uintptr_t limit = span_is_empty(copied) ? span.end : copied.start;
    for (size_t i = SPANS_FIRST_ABOVE(&target->mappings, span.start);
         i < target->mappings.count && target->mappings.items[i].span.start < limit; i++) {
        if (!target->mappings.items[i].is_shared)
            continue;
        const struct span shared = running->inner->first_written(
            target, span_overlap(span, target->mappings.items[i].span), most);
        if (!span_is_empty(shared))
            return shared;
    }
    return copied;
}

static void keep_kernel_word(void *context, uintptr_t word)
{
    struct running *running = context;
    SCRATCH_PUSH(running->procfs.target.scratch, &running->kernel_words, word);
}

static void kept_kernel_words(struct target *target, void (*visit)(void *, uintptr_t),
                              void *context)
{
    const struct running *running = (struct running *)target;
    for (size_t i = 0; i < running->kernel_words.count; i++)
        visit(context, running->kernel_words.items[i]);
}

const char *running_freeze(struct running *running)
{
    struct target *target = &running->procfs.target;
    running_prepare_copy(running);
    running->asked.count = 0;
    /* Ctrl-Z would leave the process stopped along with the tool. */
    sigset_t suspending;
    sigemptyset(&suspending);
    sigaddset(&suspending, SIGTSTP);
    sigaddset(&suspending, SIGTTOU);
    sigprocmask(SIG_BLOCK, &suspending, &running->usual_mask);
    running->stopped_at = now();
    const char *failure = stop_all(running);
    if (failure)
        return failure;
    running->switches = running_count_switches(running);
    if (!target->methods->refresh(target))
        return "it has ended";
    running_copy(running);
    running->is_frozen = true;
    running->methods.refresh = is_unchanged;
    running->methods.has_run = has_never_run;
    if (!target->view)
        return NULL;
    running->inner->kernel_words(target, keep_kernel_word, running);
    running->methods.read = read_copy;
    running->methods.first_written = first_copied;
    running->methods.kernel_words = kept_kernel_words;
    running_release(running);
    return NULL;
}

uint64_t running_release(struct running *running)
{
    if (running->stops.count)
        running->pause = now() - running->stopped_at;
    while (running->stops.count)
        thread_stop_end(running->stops.items[--running->stops.count]);
    if (running->stopped_at)
        sigprocmask(SIG_SETMASK, &running->usual_mask, NULL);
    return running->pause;
}
