#include "util/output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/input.h"

static const int fatal_signals[] = {SIGHUP, SIGINT, SIGTERM};
static char *volatile unfinished;

static void remove_unfinished(void)
{
    if (unfinished)
        unlink(unfinished);
}

static void on_fatal_signal(int number)
{
    remove_unfinished();
    raise(number);
}

static void guard_against_early_exit(void)
{
    static bool guarded;
    if (guarded)
        return;
    guarded = true;
    atexit(remove_unfinished);
    /* A file size limit should be a write error like any other. */
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        struct sigaction old, action = {.sa_handler = on_fatal_signal, .sa_flags = SA_RESETHAND};
        if (sigaction(fatal_signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(fatal_signals[i], &action, NULL);
    }
}

static mode_t new_file_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static void release(struct output *output)
{
    unfinished = NULL;
    free(output->target);
    free(output->temporary);
    *output = (struct output){0};
}

static FILE *open_temporary(const char *path, mode_t mode, struct output *output)
{
    /* Replace what a link points to, not the link. */
    output->target = realpath(path, NULL) ?: memory_copy(path, strlen(path));
    const char *slash = strrchr(output->target, '/');
    int folder = slash ? slash + 1 - output->target : 0;
    output->temporary = memory_format("%.*s.heapsamp-XXXXXX", folder, output->target);
    guard_against_early_exit();
    int descriptor = mkostemp(output->temporary, O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    unfinished = output->temporary;
    fchmod(descriptor, mode);
    FILE *stream = fdopen(descriptor, "w");
    if (!stream)
        memory_exhausted();
    return stream;
}

static struct error *refuse_input(const char *path, bool is_standard)
{
    struct stat status;
    if ((is_standard ? fstat(STDOUT_FILENO, &status) : stat(path, &status)) != 0)
        return NULL;
    const char *input = input_same_file(&status);
    return input ? error_new("writing there would overwrite the input %s; choose another output",
                             input)
                 : NULL;
}

struct error *output_open(const char *path, struct output *output)
{
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0) {
        *output = (struct output){.stream = stdout, .name = "standard output"};
        return error_context(refuse_input(path, true), "%s", output->name);
    }
    TRY(error_context(refuse_input(path, false), "%s", path));
    *output = (struct output){.name = path};
    struct stat status;
    if (stat(path, &status) != 0)
        output->stream = open_temporary(path, new_file_mode(), output);
    else if (!S_ISREG(status.st_mode))
        output->stream = fopen(path, "we");
    else if (access(path, W_OK) == 0)
        output->stream = open_temporary(path, status.st_mode & 0777, output);
    if (output->stream)
        return NULL;
    struct error *error = error_new("%s: cannot write: %s", path, strerror(errno));
    release(output);
    return error;
}

struct error *output_finish(struct output *output, struct error *error)
{
    /* After a failed write errno still holds the cause, unless the flush gives a newer one. */
    int cause = fflush(output->stream) != 0 || ferror(output->stream) ? errno ?: EIO : 0;
    if (output->stream == stdout)
        clearerr(stdout);
    else if (fclose(output->stream) != 0 && !cause)
        cause = errno;
    /* A report reads source files as it is written. */
    if (output->temporary && !error)
        error = refuse_input(output->target, false);
    if (output->temporary && !error && !cause && rename(output->temporary, output->target) != 0)
        cause = errno;
    if (cause && !error)
        error = error_new("cannot write: %s", strerror(cause));
    if (error)
        remove_unfinished();
    error = error_context(error, "%s", output->name);
    release(output);
    return error;
}
