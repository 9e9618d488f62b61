#include "process/attach/attachment.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/options.h"
#include "common/units.h"
#include "process/attach/permission.h"
#include "process/attach/safe_point.h"
#include "process/attach/shim_call.h"
#include "process/preload.h"
#include "util/intern.h"

/* To give up a start costs nothing, but a stop that fails leaves the hooks in place. */
enum { START_SECONDS = 5, STOP_SECONDS = 15 };

struct job {
    struct attachment *attachment;
    struct sandbox sandbox;
    struct shim_file shim;
    struct attach_request request;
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

struct error *attachment_prepare(struct attachment *attachment, const char *live_folder)
{
    const pid_t pid = attachment->process.pid;
    struct sandbox sandbox;
    if (pid == getpid())
        return error_new("it is this very heapsamp");
    if (attachment->process.is_stopped && !process_status_number(pid, "TracerPid", 10))
        return error_new("it is stopped; continue it with 'kill -CONT %d'", pid);
    TRY(permission_check(&attachment->process));
    TRY(image_read(pid, &attachment->image));
    TRY(sandbox_survey(pid, attachment->trusts_seccomp, &sandbox));
    attachment->root = find_root(attachment->image.reader);
    attachment->live_folder = live_folder ?: choose_live_folder(attachment);
    return attachment->live_folder
               ? NULL
               : error_new("it may write to none of /dev/shm, /tmp, /run and /var/tmp; name a "
                           "folder of its own for the live profile with --live-dir");
}

static struct error *inspect(struct remote_thread *thread, void *context)
{
    struct job *job = context;
    return sandbox_check(&job->sandbox, thread, &job->request);
}

static bool is_alive(struct attach_owner owner)
{
    struct process process;
    return process_read((pid_t)owner.pid, &process) && process.started == owner.started;
}

static struct error *visit(struct remote_thread *thread, void *context, bool *is_done)
{
    struct job *job = context;
    struct attach_request *request = &job->request;
    struct attach_answer *answer = &request->answer;
    TRY(shim_call(thread, &job->attachment->image, &job->shim, request));
    switch (answer->status) {
    case ATTACH_DONE:
        *is_done = true;
        return NULL;
    case ATTACH_BUSY:
        return NULL;
    case ATTACH_TAKEN:
        request->replaces = answer->owner;
        *is_done = request->action == ATTACH_STOP;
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
    struct job *job = memory_zeroed(1, sizeof(*job));
    struct process self;
    process_read(getpid(), &self);
    job->attachment = attachment;
    job->shim.spare_folder = may_write(attachment, "/tmp") ? "/tmp" : attachment->live_folder;
    job->request.version = ATTACH_VERSION;
    job->request.size = sizeof(job->request);
    job->request.action = action;
    job->request.tool = (struct attach_owner){self.pid, self.started};
    return job;
}

/* A start follows an exec: the process may have been caught in a launcher such as env. */
static struct error *deliver(struct job *job, int seconds)
{
    struct attachment *attachment = job->attachment;
    struct safe_point_search search = {.image = &attachment->image,
                                       .sandbox = &job->sandbox,
                                       .deadline = process_now() + seconds * NANOSECONDS_PER_SECOND,
                                       .inspect = inspect,
                                       .visit = visit,
                                       .context = job};
    for (;;) {
        TRY(sandbox_survey(attachment->process.pid, attachment->trusts_seccomp, &job->sandbox));
        struct error *error = safe_point_find(&search);
        attachment->pause = search.pause;
        if (!search.is_outdated || job->request.action == ATTACH_STOP ||
            !process_refresh(&attachment->process) || process_now() > search.deadline)
            return error;
        error_free(error);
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
    for (char *rest = answer->messages, *line; (line = strsep(&rest, "\n")) && *line;)
        error_warn("%s", line);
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
    struct error *error = preload_find_shim(&job->shim.path);
    error = error ?: pack(variables, &job->request);
    error = error ?: deliver(job, START_SECONDS);
    error = error ?: open_source(attachment, &job->request.answer, source);
    free(job);
    return error;
}

bool attachment_is_current(struct attachment *attachment)
{
    return process_refresh(&attachment->process) && image_follow(&attachment->image);
}

/* A dying process lets go of its program well before it is gone. */
bool attachment_has_new_program(struct attachment *attachment)
{
    const char *program = intern_format("/proc/%d/exe", attachment->process.pid);
    char first;
    return process_refresh(&attachment->process) && readlink(program, &first, 1) > 0;
}

struct error *attachment_stop(struct attachment *attachment)
{
    struct job *job = job_new(attachment, ATTACH_STOP);
    struct error *error = deliver(job, STOP_SECONDS);
    free(job);
    if (!error || attachment_is_current(attachment))
        return error;
    error_free(error);
    return NULL;
}
