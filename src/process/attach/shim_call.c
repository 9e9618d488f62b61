#include "process/attach/shim_call.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/intern.h"
#include "util/text.h"

#define LOCK_PATIENCE (250 * MILLISECOND)
#define CALL_PATIENCE (5000 * MILLISECOND)

enum { RED_ZONE = 128, STACK_BYTES = 256 << 10, LARGEST_ERRNO = 4095 };
enum { ERRNO, DLERROR }; /* The thread's variables. */

/* Mapped in the process during a visit. The thread's own stack may be small, or a coroutine's. */
struct scratch {
    char stack[STACK_BYTES];
    char name[PATH_MAX];
    Dl_info answer;
    struct attach_request request;
};

struct visit {
    struct remote_thread *thread;
    struct image *image;
    struct attach_request *request;
    uint64_t scratch;
    int spare_signal;
    int descriptor; /* One that the thread must close if the tool dies, or -1. */
};

#define IN_SCRATCH(visit, member) ((visit)->scratch + offsetof(struct scratch, member))

static uint64_t in_libc(const struct visit *visit, const char *name)
{
    return image_symbol(visit->image, &visit->image->libc, name).address;
}

static struct error *run_stepping(const struct visit *visit, struct remote_call call)
{
    call.signal_return = visit->image->signal_return;
    call.patience = call.patience ?: CALL_PATIENCE;
    call.stack_top = visit->scratch ? visit->scratch + STACK_BYTES
                                    : remote_stack_pointer(visit->thread) - RED_ZONE;
    if (visit->descriptor >= 0) {
        call.cleanup.function = in_libc(visit, "syscall");
        call.cleanup.arguments[0] = SYS_close;
        call.cleanup.arguments[1] = visit->descriptor;
    }
    return remote_call(visit->thread, &call);
}

/* For a call whose result does not matter. */
static struct error *run(const struct visit *visit, struct remote_call call)
{
    call.done.signal = visit->spare_signal;
    call.done.raise = visit->image->raise;
    call.done.pop_rdi = visit->image->pop_rdi;
    return run_stepping(visit, call);
}

/* Not through libc's own wrappers, which are cancellation points. */
static struct error *system_call(const struct visit *visit, long number, uint64_t first,
                                 uint64_t second, uint64_t third, uint64_t fourth)
{
    TRY(run_stepping(
        visit, (struct remote_call){.function = in_libc(visit, "syscall"),
                                    .arguments = {number, first, second, third, fourth, -1}}));
    uint64_t failure = -visit->thread->result;
    return failure && failure <= LARGEST_ERRNO ? error_new("%s", strerror((int)failure)) : NULL;
}

/* Another thread may hold one of the loader's two locks while it waits for this one. A call that
 * only takes the lock can be given up, which dlopen cannot. */
static bool is_loader_free(const struct visit *visit)
{
    struct remote_call call = {.function = in_libc(visit, "dladdr"),
                               .arguments = {0, IN_SCRATCH(visit, answer)},
                               .patience = LOCK_PATIENCE,
                               .may_abandon = true};
    struct error *error = run(visit, call);
    call.function = in_libc(visit, "dl_iterate_phdr");
    call.arguments[0] = in_libc(visit, "__errno_location"); /* Any harmless function will do. */
    error = error ?: run(visit, call);
    error_free(error);
    return !error;
}

static struct error *take_load_error(const struct visit *visit)
{
    struct {
        int32_t code;
        uint64_t object, text;
    } failure = {0}; /* glibc's struct dl_action_result. */
    error_free(remote_read(visit->thread->id, visit->thread->variables[DLERROR].value, &failure,
                           sizeof(failure)));
    struct error *error =
        error_new("%s%s%s", image_string(visit->image, failure.text), failure.code ? ": " : "",
                  failure.code ? strerror(failure.code) : "");
    /* The second call frees what the first returns. */
    for (int i = 0; i < 2; i++)
        error_free(run(visit, (struct remote_call){.function = in_libc(visit, "dlerror")}));
    return error;
}

static struct error *load(const struct visit *visit, const char *path)
{
    const char *name = text_basename(path);
    name = intern_format("%.*s" ATTACH_NAME_MARK "%s", (int)(name - path - 1), path, name);
    TRY(remote_write(visit->thread->id, IN_SCRATCH(visit, name), name,
                     strnlen(name, PATH_MAX - 1) + 1));
    TRY(run(visit, (struct remote_call){.function = in_libc(visit, "dlopen"),
                                        .arguments = {IN_SCRATCH(visit, name), RTLD_NOW}}));
    if (visit->thread->variables[DLERROR].value)
        return take_load_error(visit);
    return image_find_shim(visit->image) ? NULL : error_new("it has another copy loaded");
}

static const char *inside(const struct visit *visit, const char *path)
{
    return intern_format("/proc/%d/root%s", visit->thread->id, path);
}

static struct error *load_by_path(struct visit *visit, const struct shim_file *file)
{
    struct stat ours, theirs;
    if (stat(file->path, &ours) != 0 || stat(inside(visit, file->path), &theirs) != 0 ||
        ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino)
        return error_new("it cannot see %s", file->path);
    return load(visit, file->path);
}

/* Closes `to`. */
static struct error *copy_file(const char *path, int to)
{
    int from = to < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = -1;
    while (from >= 0 && (length = sendfile(to, from, NULL, INT_MAX)) > 0)
        continue;
    struct error *error = length ? error_new("cannot copy it: %s", strerror(errno)) : NULL;
    if (from >= 0)
        close(from);
    if (to >= 0)
        close(to);
    return error;
}

static struct error *load_from_memory(struct visit *visit, const struct shim_file *file)
{
    static const char name[] = "libheapsamp.so";
    if (!sandbox_allows(visit->request, SYS_memfd_create))
        return error_new("its seccomp filter forbids memfd_create");
    TRY(remote_write(visit->thread->id, IN_SCRATCH(visit, name), name, sizeof(name)));
    TRY(system_call(visit, SYS_memfd_create, IN_SCRATCH(visit, name), MFD_CLOEXEC, 0, 0));
    const int descriptor = visit->descriptor = (int)visit->thread->result;
    struct error *error =
        copy_file(file->path, open(intern_format("/proc/%d/fd/%d", visit->thread->id, descriptor),
                                   O_WRONLY | O_CLOEXEC))
            ?: load(visit, intern_format("/proc/thread-self/fd/%d", descriptor));
    visit->descriptor = -1;
    error_free(system_call(visit, SYS_close, descriptor, 0, 0, 0));
    return error;
}

/* For a process that has no /proc. */
static struct error *load_from_copy(struct visit *visit, const struct shim_file *file)
{
    const char *path = intern_format("%s/libheapsamp-%d.so", file->spare_folder, getpid());
    int copy = open(inside(visit, path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    if (copy < 0)
        return error_new("%s: %s", path, strerror(errno));
    fchmod(copy, S_IRUSR | S_IRGRP | S_IROTH);
    struct error *error = copy_file(file->path, copy) ?: load(visit, path);
    unlink(inside(visit, path));
    return error;
}

static struct error *load_somehow(struct visit *visit, const struct shim_file *file)
{
    static const struct {
        const char *name;
        struct error *(*load)(struct visit *visit, const struct shim_file *file);
    } ways[] = {{"by its path", load_by_path},
                {"from memory", load_from_memory},
                {"from a copy", load_from_copy}};
    const char *causes = "", *last = NULL;
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        struct error *error = ways[i].load(visit, file);
        if (!error || visit->thread->has_ended || visit->thread->is_released)
            return error;
        const char *cause = intern(error_message(error));
        if (cause != last)
            causes = intern_format("%s%s%s, %s", causes, i ? "; " : "", ways[i].name, cause);
        last = cause;
        error_free(error);
    }
    return error_new("it cannot load libheapsamp.so: %s", causes);
}

static struct error *ask(const struct visit *visit)
{
    struct remote_thread *thread = visit->thread;
    struct attach_request *request = visit->request;
    const uint64_t place = IN_SCRATCH(visit, request);
    size_t size = offsetof(struct attach_request, filter_steps);
    for (size_t i = 0; i < ATTACH_MOST_FILTERS; i++)
        size += request->filter_lengths[i] * sizeof(*request->filter_steps);
    request->registers = thread->registers;
    request->answer.status = ATTACH_OTHER_VERSION;
    TRY(remote_write(thread->id, place, request, size));
    TRY(run(visit,
            (struct remote_call){
                .function = image_symbol(visit->image, &visit->image->shim, ATTACH_ENTRY).address,
                .arguments = {place}}));
    TRY(remote_read(thread->id, place + offsetof(struct attach_request, answer), &request->answer,
                    sizeof(request->answer)));
    request->answer.messages[sizeof(request->answer.messages) - 1] = '\0';
    return remote_read(thread->id, place + offsetof(struct attach_request, registers),
                       &thread->registers, sizeof(thread->registers));
}

static void keep_variables(const struct visit *visit)
{
    static const char *const names[] = {[ERRNO] = "errno", [DLERROR] = "__libc_dlerror_result"};
    const uint64_t block = visit->thread->registers.fs_base - visit->image->libc_tls_offset;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct image_symbol symbol = image_symbol(visit->image, &visit->image->libc, names[i]);
        if (symbol.size <= sizeof(uint64_t))
            visit->thread->variables[i] =
                (struct remote_variable){block + symbol.address, symbol.size, 0};
    }
    visit->thread->copy_function = in_libc(visit, "wmemcpy");
}

struct error *shim_call(struct remote_thread *thread, struct image *image,
                        const struct shim_file *file, struct attach_request *request)
{
    struct visit visit = {thread, image, request, .descriptor = -1};
    request->answer = (struct attach_answer){.status = ATTACH_BUSY};
    if (image->pop_rdi && sandbox_allows(request, SYS_tgkill) &&
        sandbox_allows(request, SYS_gettid) && sandbox_allows(request, SYS_getpid))
        visit.spare_signal = remote_spare_signal(thread);
    keep_variables(&visit);
    thread->result = 0;
    struct error *error = system_call(&visit, SYS_mmap, 0, sizeof(struct scratch),
                                      PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
    if (error && !thread->result) /* This thread's stack is full. */
        return error_free(error), NULL;
    TRY(error_context(error, "it cannot map memory"));
    const uint64_t scratch = visit.scratch = thread->result;
    if (is_loader_free(&visit))
        error = (image->shim.dynamic ? NULL : load_somehow(&visit, file)) ?: ask(&visit);
    visit.scratch = 0;
    error_free(run(
        &visit, (struct remote_call){.function = in_libc(&visit, "syscall"),
                                     .arguments = {SYS_munmap, scratch, sizeof(struct scratch)}}));
    return error;
}
