#include "inspect/subject.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/process.h"
#include "target/running/pages.h"
#include "util/input.h"
#include "util/intern.h"
#include "util/progress.h"
#include "util/text.h"

/* Empty, with errno set, if it cannot be mapped. */
static struct cursor map_file(struct subject *subject, int file)
{
    struct stat status;
    const char *bytes = fstat(file, &status) == 0
                            ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0)
                            : MAP_FAILED;
    if (bytes == MAP_FAILED)
        return (struct cursor){0};
    vector_push(&subject->mapped, {bytes, bytes + status.st_size});
    return subject->mapped.items[subject->mapped.count - 1];
}

/* Those that systemd-coredump has used, and gzip. Their programs write zeros as holes. */
static const char *const *unpacker_of(int file)
{
    static const struct {
        const char *magic, *words[4];
    } FORMATS[] = {
        {"\x28\xb5\x2f\xfd", {"zstd", "-dcq", "--sparse"}},
        {"\x04\x22\x4d\x18", {"lz4", "-dcq", "--sparse"}},
        {"\xfd\x37\x7a\x58", {"xz", "-dcqq"}},
        {"\x1f\x8b\x08", {"gzip", "-dcq"}},
    };
    char head[5] = "";
    for (size_t i = 0; i < COUNT_OF(FORMATS) && pread(file, head, 4, 0) == 4; i++)
        if (text_starts_with(head, FORMATS[i].magic))
            return FORMATS[i].words;
    return NULL;
}

/* Replaces `*file` with a private one that has no name. What a cut file yields is a cut core. */
static struct error *unpack(const char *const *words, int *file)
{
    const char *folder = getenv("TMPDIR") ?: "/var/tmp";
    char *path = memory_format("%s/heapsamp-core-XXXXXX", folder);
    const int unpacked = mkostemp(path, O_CLOEXEC);
    int failure = errno, status = 0;
    if (unpacked >= 0)
        unlink(path);
    free(path);
    if (unpacked < 0)
        return error_new("cannot unpack it in %s: %s; set TMPDIR", folder, strerror(failure));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, *file, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, unpacked, STDOUT_FILENO);
    pid_t child;
    failure = posix_spawnp(&child, *words, &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(*file);
    *file = unpacked;
    if (failure)
        return error_new("unpacking it needs the program %s: %s", *words, strerror(failure));
    progress_begin("Unpacking the core");
    waitpid(child, &status, 0);
    progress_end();
    if (status)
        error_warn("%s could not unpack all of the core into %s", *words, folder);
    return NULL;
}

static struct error *open_core(struct subject *subject, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_new("%s", strerror(errno));
    if (!S_ISREG(status.st_mode) || !status.st_size)
        return error_new("it is %s", S_ISREG(status.st_mode) ? "empty" : "not a regular file");
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return error_new("%s", strerror(errno));
    input_protect(path);
    const char *const *unpacker = unpacker_of(file);
    struct error *error = unpacker ? unpack(unpacker, &file) : NULL;
    const struct cursor bytes = error ? (struct cursor){0} : map_file(subject, file);
    if (!error && !bytes.at)
        error = error_new("cannot map it: %s", strerror(errno));
    close(file);
    TRY(error);
    const char *fault = core_open(&subject->core, &subject->scratch, bytes.at, cursor_size(bytes));
    if (fault)
        return error_new("%s", fault);
    subject->target = &subject->core.target;
    subject->core_path = intern(path);
    subject->command = intern(subject->core.command);
    subject->pid = subject->core.pid;
    return NULL;
}

static struct error *open_process(struct subject *subject, pid_t pid)
{
    struct process process;
    if (!process_read(pid, &process))
        return error_new("there is no such process");
    const int failure = procfs_open(&subject->files, process.pid, NULL);
    if (failure == EACCES || failure == EPERM)
        return error_new("its memory may not be read; that needs the right to trace it, so run "
                         "this as root");
    if (failure)
        return error_new("cannot open its memory: %s", strerror(failure));
    process_offer_to_oom_killer();
    running_start(&subject->running, &subject->files, &subject->scratch);
    subject->target = &subject->running.procfs.target;
    subject->command = intern(process.name);
    subject->pid = process.pid;
    return NULL;
}

struct error *subject_open(struct subject *subject, const char *operand)
{
    *subject = (struct subject){.scratch = pages_scratch(), .files = {0, -1, -1, -1, -1}};
    struct cursor digits = cursor_of(operand);
    uint64_t pid;
    if (cursor_unsigned(&digits, &pid) && cursor_done(digits) && pid <= INT32_MAX)
        return open_process(subject, (pid_t)pid);
    return open_core(subject, operand);
}

void subject_close(struct subject *subject)
{
    running_release(&subject->running);
    subject->running.is_frozen = false;
    running_drop_copy(&subject->running);
    procfs_close(&subject->files);
    scratch_release(&subject->scratch);
    for (size_t i = 0; i < subject->mapped.count; i++)
        munmap((void *)subject->mapped.items[i].at, cursor_size(subject->mapped.items[i]));
    vector_free(&subject->mapped);
}

const char *subject_path_of(const struct subject *subject, const char *path, uintptr_t address,
                            bool is_program)
{
    const struct target_mapping *mapping = target_mapping_at(subject->target, address);
    struct cursor plain = cursor_of(path);
    const bool is_deleted = cursor_drop_suffix(&plain, " (deleted)");
    struct stat status;
    path = intern_cursor(plain);
    if (subject->core_path || !mapping ||
        (!is_deleted && !process_has_own_namespace(subject->pid, "mnt")))
        return path;
    if (!is_deleted)
        return intern_format("/proc/%d/root%s", subject->pid, path);
    const char *kept = is_program ? intern_format("/proc/%d/exe", subject->pid)
                                  : intern_format("/proc/%d/map_files/%lx-%lx", subject->pid,
                                                  mapping->span.start, mapping->span.end);
    return stat(kept, &status) == 0 ? kept : path;
}

void subject_supply(struct subject *subject, const char *path, const char *file)
{
    const int descriptor = subject->core_path ? open(file, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return;
    const struct cursor bytes = map_file(subject, descriptor);
    close(descriptor);
    core_supply(&subject->core, path, bytes.at, cursor_size(bytes));
}

bool subject_is_still(const struct subject *subject)
{
    return subject->core_path || running_is_still(&subject->running);
}
