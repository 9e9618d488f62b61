#include "process/attach/attachment.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/options.h"
#include "common/units.h"
#include "process/attach/permission.h"
#include "process/attach/saved_pointers.h"
#include "process/attach/shim_call.h"
#include "process/attach/thread_search.h"
#include "process/preload.h"
#include "util/intern.h"

/* To give up a start costs nothing, but a stop that fails leaves the hooks in place. */
enum { START_SECONDS = 5, STOP_SECONDS = 15 };

enum { MOST_THREADS_AT_ONCE = 4096, FIRST_TIMING_TRIES = 4 };
#define LONGEST_TIMING_GAP (2000 * MILLISECOND)

/* The shim's data, and as much again for its tables and for the program. */
enum { LEAST_HEADROOM = 32 << 20 };

/* It lies in memory that the tool shares with its child. */
struct job {
    struct attachment *attachment;
    struct image image;
    struct sandbox sandbox;
    struct shim_image shim;
    struct attach_request request;
    struct thread_search search;
    pid_t untimed[MOST_THREADS_AT_ONCE]; /* For ATTACH_TIME_THREAD. */
    size_t untimed_count;
    char failure[1024];
};

static const char *find_root(pid_t id)
{
    const char *root = intern_format("/proc/%d/root", id);
    struct stat ours, theirs;
    bool is_same = stat("/", &ours) == 0 && stat(root, &theirs) == 0 &&
                   ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
    return is_same && !process_has_own_namespace(id, "mnt") ? "" : root;
}

static bool may_write(const struct attachment *attachment, const char *folder)
{
    const char *path = intern_format("%s%s", attachment->root, folder);
    const uid_t user = attachment->process.user;
    struct stat status;
    struct statvfs file_system;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
           statvfs(path, &file_system) == 0 && !(file_system.f_flag & ST_RDONLY) &&
           (!user || status.st_uid == user || status.st_mode & S_IWOTH);
}

static const char *choose_live_folder(const struct attachment *attachment)
{
    const char *const folders[] = {options_table[OPTION_LIVE_DIR].fallback, "/tmp", "/run",
                                   "/var/tmp"};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (may_write(attachment, folders[i]))
            return folders[i];
    return NULL;
}

static bool has_headroom(pid_t pid, int resource, const char *used_kilobytes)
{
    struct rlimit limit;
    return prlimit(pid, resource, NULL, &limit) != 0 ||
           limit.rlim_cur >= process_status_number(pid, used_kilobytes, 10) * 1024 + LEAST_HEADROOM;
}

static bool has_in_status(pid_t pid, const char *text)
{
    char *status = process_file(pid, "status", NULL);
    const bool has_it = status && strstr(status, text);
    free(status);
    return has_it;
}

struct error *attachment_prepare(struct attachment *attachment, const char *live_folder)
{
    const pid_t pid = attachment->process.pid;
    struct sandbox sandbox;
    if (pid == getpid())
        return error_new("it is this very heapsamp");
    if (has_in_status(pid, "\nState:\tT"))
        return error_new("it is stopped; continue it with 'kill -CONT %d'", pid);
    TRY(permission_check(&attachment->process));
    TRY(image_read(pid, &attachment->image));
    if (has_in_status(pid, "\nx86_Thread_features:\tshstk"))
        return error_new("it has a shadow stack; restart it with 'heapsamp run'");
    if (!attachment->image.shim_entry &&
        (!has_headroom(pid, RLIMIT_AS, "VmSize") || !has_headroom(pid, RLIMIT_DATA, "VmData")))
        return error_new(
            "it is within %d MiB of its limit on memory (ulimit -v or -d); raise that with prlimit",
            LEAST_HEADROOM >> 20);
    TRY(sandbox_survey(pid, attachment->trusts_seccomp, &sandbox));
    attachment->root = find_root(attachment->image.reader);
    attachment->live_folder = live_folder ?: choose_live_folder(attachment);
    return attachment->live_folder
               ? NULL
               : error_new("it may write to none of /dev/shm, /tmp, /run and /var/tmp; name a "
                           "folder of its own for the live profile with --live-dir");
}

static bool is_alive(struct attach_owner owner)
{
    struct process process;
    return process_read((pid_t)owner.pid, &process) && process.started == owner.started;
}

static void pass_on_messages(struct attach_answer *answer)
{
    for (char *rest = answer->messages, *line; (line = strsep(&rest, "\n")) && *line;)
        error_warn("%s", line);
}

static struct error *visit(struct borrowed_thread *thread, void *context, bool *is_done)
{
    struct job *job = context;
    struct attach_request *request = &job->request;
    struct attach_answer *answer = &request->answer;
    TRY(sandbox_check(&job->sandbox, thread, request));
    TRY(shim_call(thread, &job->image, &job->shim, request));
    switch (answer->status) {
    case ATTACH_DONE:
        if (request->action == ATTACH_TIME_THREAD)
            pass_on_messages(answer);
        *is_done = true;
        return NULL;
    case ATTACH_BUSY:
        return NULL;
    case ATTACH_SECOND_COPY:
        image_find_shim(&job->image);
        return job->image.shim_entry
                   ? NULL
                   : error_new("another tool has rebound its libc; restart it with 'heapsamp run'");
    case ATTACH_UNKNOWN_LOADER:
        return error_new("heapsamp cannot find its loader's lock; restart it with 'heapsamp run'");
    case ATTACH_TAKEN:
        request->replaces = answer->owner;
        *is_done = request->action != ATTACH_START;
        return *is_done || !is_alive(answer->owner)
                   ? NULL
                   : error_new(
                         "it is already profiled by another 'heapsamp attach', process %" PRIu64
                         "; end that, or use 'heapsamp watch %d'",
                         answer->owner.pid, job->attachment->process.pid);
    case ATTACH_FAILED:
        answer->messages[strlen(answer->messages) - (*answer->messages != '\0')] = '\0';
        return error_new("%s; name another folder with --live-dir",
                         (strrchr(answer->messages, '\n') ?: answer->messages - 1) + 1);
    default:
        return error_new("another release of heapsamp has attached to it before, and a library "
                         "cannot be unloaded safely; use that release");
    }
}

static struct job *job_new(struct attachment *attachment, enum attach_action action)
{
    struct job *job =
        mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (job == MAP_FAILED)
        memory_exhausted();
    struct process self;
    process_read(getpid(), &self);
    job->attachment = attachment;
    job->request.version = ATTACH_VERSION;
    job->request.size = sizeof(job->request);
    job->request.action = action;
    job->request.tool = (struct attach_owner){self.pid, self.started};
    return job;
}

/* Symbols that were looked up through a thread that has ended meanwhile would seem to be missing.
 */
static struct error *read_shim(struct job *job)
{
    const char *path;
    TRY(preload_find_shim(&path));
    while (image_follow(&job->image)) {
        struct error *error = shim_image_read(path, &job->image, &job->shim);
        if (image_is_current(&job->image))
            return error;
        error_free(error);
    }
    return error_new("it has ended, or has run another program");
}

static _Noreturn void search_as_child(struct job *job)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setpgid(0, 0);
    struct error *error = job->image.shim_entry ? NULL : read_shim(job);
    if (!error)
        error = job->untimed_count
                    ? thread_search_visit_each(&job->search, job->untimed, job->untimed_count)
                    : thread_search_run(&job->search);
    snprintf(job->failure, sizeof(job->failure), "%s", error ? error_message(error) : "");
    _exit(0);
}

/* Between stopping a thread and mending its call, the tracer's death would make epoll_wait fail.
 * And a tracer that is stopped would keep the thread stopped. So the tracer is a process that no
 * signal for the tool or its group reaches. */
static struct error *search_in_child(struct job *job)
{
    snprintf(job->failure, sizeof(job->failure), "heapsamp's own child has been killed");
    job->image = job->attachment->image;
    signal(SIGCHLD, SIG_DFL);
    const pid_t child = fork();
    if (child < 0)
        return error_new("heapsamp cannot fork: %s", strerror(errno));
    if (child == 0)
        search_as_child(job);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    job->attachment->image = job->image;
    job->attachment->pause = job->search.pause;
    return *job->failure ? error_new("%s", job->failure) : NULL;
}

static void plan_search(struct job *job, int seconds)
{
    job->search =
        (struct thread_search){.image = &job->image,
                               .sandbox = &job->sandbox,
                               .deadline = process_now() + seconds * NANOSECONDS_PER_SECOND,
                               .parent = getpid(),
                               .visit = visit,
                               .context = job};
}

/* A start follows an exec: the process may have been caught in a launcher such as env. */
static struct error *deliver(struct job *job, int seconds)
{
    struct attachment *attachment = job->attachment;
    plan_search(job, seconds);
    for (;;) {
        TRY(sandbox_survey(attachment->process.pid, attachment->trusts_seccomp, &job->sandbox));
        saved_pointers_find(&attachment->image, &job->request);
        struct error *error = search_in_child(job);
        if (!error || image_follow(&attachment->image))
            return error;
        error_free(error);
        if (job->request.action == ATTACH_STOP || !process_refresh(&attachment->process) ||
            process_now() > job->search.deadline)
            return error_new("it has ended, or keeps running other programs");
        memset(job->request.indirect, 0, sizeof(job->request.indirect));
        TRY(image_read(attachment->process.pid, &attachment->image));
    }
}

static struct error *pack(const char *const *variables, struct attach_request *request)
{
    for (size_t used = 0; *variables; variables++) {
        size_t size = strlen(*variables) + 1;
        if (used + size >= sizeof(request->variables))
            return error_new("the settings are too long");
        memcpy(request->variables + used, *variables, size);
        used += size;
    }
    return NULL;
}

static struct error *open_source(struct attachment *attachment, struct attach_answer *answer,
                                 struct source *source)
{
    pass_on_messages(answer);
    struct error *error =
        source_open(intern_format("%s%s/" LIVE_NAME_FORMAT, attachment->root,
                                  attachment->live_folder, answer->pid, answer->run),
                    attachment->process.user, source);
    if (error)
        error_free(attachment_stop(attachment));
    source->process = attachment->process;
    return error;
}

struct error *attachment_start(struct attachment *attachment, const char *const *variables,
                               struct source *source)
{
    struct job *job = job_new(attachment, ATTACH_START);
    struct error *error = pack(variables, &job->request);
    error = error ?: deliver(job, START_SECONDS);
    error = error ?: open_source(attachment, &job->request.answer, source);
    munmap(job, sizeof(*job));
    return error;
}

static void visit_untimed(struct attachment *attachment)
{
    struct process_ids *untimed = &attachment->untimed;
    struct job *job = job_new(attachment, ATTACH_TIME_THREAD);
    while (untimed->count && job->untimed_count < MOST_THREADS_AT_ONCE)
        job->untimed[job->untimed_count++] = untimed->items[--untimed->count];
    plan_search(job, START_SECONDS);
    const uint64_t pause = attachment->pause;
    error_free(sandbox_survey(attachment->process.pid, attachment->trusts_seccomp, &job->sandbox)
                   ?: search_in_child(job));
    attachment->pause = pause > attachment->pause ? pause : attachment->pause;
    for (size_t i = 0; i < job->untimed_count; i++)
        if (job->untimed[i])
            vector_push(untimed, job->untimed[i]);
    munmap(job, sizeof(*job));
}

/* libc gives the kernel a list of robust mutexes for each of its threads, and the shim for none. */
static bool is_libcs(pid_t id)
{
    void *list = NULL;
    size_t size;
    return syscall(SYS_get_robust_list, id, &list, &size) != 0 || list;
}

void attachment_time_threads(struct attachment *attachment)
{
    struct process_ids all = {0};
    process_list_threads(attachment->process.pid, &all);
    for (size_t i = 0; i < all.count; i++)
        if (is_libcs(all.items[i]))
            vector_push(&attachment->untimed, all.items[i]);
    vector_free(&all);
    for (int i = 0; i < FIRST_TIMING_TRIES && attachment->untimed.count; i++)
        visit_untimed(attachment);
}

void attachment_time_remaining(struct attachment *attachment)
{
    if (!attachment->untimed.count || process_now() < attachment->timing_due ||
        !attachment_is_current(attachment))
        return;
    visit_untimed(attachment);
    if (attachment->timing_gap < LONGEST_TIMING_GAP)
        attachment->timing_gap += attachment->timing_gap / 4 + MILLISECOND;
    attachment->timing_due = process_now() + attachment->timing_gap;
}

void attachment_free(struct attachment *attachment)
{
    vector_free(&attachment->untimed);
}

bool attachment_is_current(struct attachment *attachment)
{
    return process_refresh(&attachment->process) && image_follow(&attachment->image);
}

struct error *attachment_stop(struct attachment *attachment)
{
    struct job *job = job_new(attachment, ATTACH_STOP);
    struct error *error = deliver(job, STOP_SECONDS);
    munmap(job, sizeof(*job));
    if (!error || attachment_is_current(attachment))
        return error;
    error_free(error);
    return NULL;
}
