#include "series/series_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/proc_text.h"
#include "util/intern.h"
#include "util/text.h"

enum { HEAD_BYTES = 20 << 10 };

char *series_file_name(const char *prefix, uint64_t number)
{
    return memory_format("%s.%04" PRIu64 ".heap", prefix, number);
}

static uint64_t number_after(const char *text, const char *key, unsigned base)
{
    const char *digits = strstr(text, key);
    if (!digits)
        return 0;
    digits += strlen(key);
    return proc_text_number(&digits, base);
}

bool series_file_peek(const char *path, struct series_file_head *head)
{
    int file = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0)
        return false;
    char text[HEAD_BYTES];
    ssize_t length = read(file, text, sizeof(text) - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    /* Values have no blanks, so none can pass for a key. */
    *head = (struct series_file_head){
        .run = number_after(text, " run=", 16),
        .started = number_after(text, " started=", 10),
        .peak_bytes = number_after(text, "\n# peak bytes=", 10),
        .pid = number_after(text, " pid=", 10),
        .parent = number_after(text, " parent=", 10),
        .is_at_exit = strstr(text, " trigger=exit "),
    };
    return strstr(text, "\n# heapsamp ");
}

enum occupant { NOBODY, THIS_RUN, THIS_RUN_AT_EXIT, STRANGER };

static enum occupant occupant_of(const struct series_file_writer *writer, uint64_t number)
{
    char *path = series_file_name(writer->prefix, number);
    struct series_file_head head;
    struct stat status;
    enum occupant occupant = NOBODY;
    if (lstat(path, &status) == 0)
        occupant = !series_file_peek(path, &head) || head.run != writer->run ? STRANGER
                   : head.is_at_exit                                         ? THIS_RUN_AT_EXIT
                                                                             : THIS_RUN;
    free(path);
    return occupant;
}

static void remove_if_of_run(const char *prefix, uint64_t number, uint64_t run)
{
    char *path = series_file_name(prefix, number);
    struct series_file_head head;
    if (series_file_peek(path, &head) && head.run == run)
        unlink(path);
    free(path);
}

static void thin(struct series_file_writer *writer)
{
    /* The shim thins its own too. */
    size_t count = 0;
    for (size_t i = 0; i < writer->kept.count; i++)
        if (!writer->thins_all || occupant_of(writer, writer->kept.items[i].number) != NOBODY)
            writer->kept.items[count++] = writer->kept.items[i];
    for (; count > writer->most_kept; count--)
        remove_if_of_run(writer->prefix, retention_thin(writer->kept.items, count), writer->run);
    writer->kept.count = count;
}

static void advance(struct series_file_writer *writer, bool is_thinned)
{
    writer->last_number++;
    if (is_thinned)
        vector_push(&writer->kept, {writer->last_number, process_clock(CLOCK_MONOTONIC)});
}

struct error *series_file_catch_up(struct series_file_writer *writer, const struct source *source)
{
    struct mirror_header header;
    TRY(error_context(image_read_header(source->file, &header), "%s", source->path));
    const char *prefix = intern(header.prefix);
    /* Root must not write wherever another user's process says. */
    if (prefix[0] != '/' ||
        (writer->prefix && prefix != writer->prefix && source->owner != geteuid()))
        return error_new("%s: the prefix '%s' cannot be used", source->path, prefix);
    if (prefix != writer->prefix) {
        writer->prefix = prefix;
        writer->last_number = writer->kept.count = 0;
    }
    /* The shim keeps no more than `most_kept`, which are among its latest or known already. */
    if (writer->last_number + UINT16_MAX < header.last_number)
        writer->last_number = header.last_number - UINT16_MAX;
    while (writer->last_number < header.last_number)
        advance(writer, writer->thins_all);
    for (enum occupant next; (next = occupant_of(writer, writer->last_number + 1)) == THIS_RUN ||
                             next == THIS_RUN_AT_EXIT;)
        advance(writer, writer->thins_all);
    thin(writer);
    return NULL;
}

/* The shim's name for the snapshot that it is writing, or with a `mark`, the tool's. Either is
 * swept up by the next run. The caller frees it. */
static char *temporary_name(const char *prefix, pid_t owner, pid_t pid, uint64_t mark)
{
    const char *name = text_basename(prefix);
    char ending[16];
    size_t length = strlen(name), ending_length = snprintf(ending, sizeof(ending), "_%d", owner);
    if (text_ends_with(name, ending))
        length -= ending_length;
    return memory_format("%.*s.%.*s.%d.%" PRIx64 ".tmp", (int)(name - prefix), prefix, (int)length,
                         name, pid, mark);
}

/* Returns 0 or an errno value. Not every file system has RENAME_NOREPLACE, or hard links. */
static int publish(const char *temporary, const char *path)
{
    if (renameat2(AT_FDCWD, temporary, AT_FDCWD, path, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL && errno != ENOSYS)
        return errno;
    if (link(temporary, path) == 0)
        return 0;
    return errno != EEXIST && rename(temporary, path) == 0 ? 0 : errno;
}

static int write_file(const char *temporary, const char *path,
                      const struct source_snapshot *snapshot, bool is_only_copy)
{
    FILE *stream = fopen(temporary, "wxe");
    if (!stream)
        return errno;
    int cause = 0;
    if (fwrite(snapshot->text, 1, snapshot->size, stream) != snapshot->size ||
        fflush(stream) != 0 || (is_only_copy && fsync(fileno(stream)) != 0 && errno != EINVAL))
        cause = errno;
    if (fclose(stream) != 0 && !cause)
        cause = errno;
    cause = cause ?: publish(temporary, path);
    unlink(temporary);
    return cause;
}

static void tell_shim(const struct source *source, uint64_t number)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", source->file);
    int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file < 0 ||
        pwrite(file, &number, sizeof(number), offsetof(struct mirror_header, last_number)) < 0)
        error_warn("%s: cannot write: %s", source->path, strerror(errno));
    if (file >= 0)
        close(file);
}

static struct error *add_next(struct series_file_writer *writer, const struct source *source,
                              struct source_request request, bool has_died, uint64_t *number)
{
    request.number = writer->last_number + 1;
    struct source_snapshot snapshot;
    TRY(source_take_snapshot(source, &request, &snapshot));
    char *path = series_file_name(writer->prefix, request.number);
    char *temporary = temporary_name(writer->prefix, source->run.pid, getpid(), writer->run);
    struct error *error = NULL;
    int cause = EEXIST;
    /* Sites that come and go would look like growth. */
    if (snapshot.is_incomplete && !has_died)
        error = error_new("%s cannot grow, so snapshots are left out; is its file system full?",
                          source->path);
    else if (has_died || source_state(source) == SOURCE_RUNNING)
        cause = write_file(temporary, path, &snapshot, has_died);

    if (!cause && !has_died && source_state(source) == SOURCE_CLOSED) {
        /* After an exec the file would be in the new run's way. */
        remove_if_of_run(writer->prefix, request.number, writer->run);
    } else if (!cause) {
        *number = request.number;
        tell_shim(source, request.number);
        advance(writer, true);
        thin(writer);
    } else if (cause != EEXIST) {
        error = error_new("%s: cannot write: %s", path, strerror(cause));
    }
    free(temporary);
    free(path);
    free(snapshot.text);
    return error;
}

/* The number is chosen before the profile is read, and a taken name is never replaced. So whoever
 * loses a race for a number reads again, and numbers stay in order of time. */
struct error *series_file_add(struct series_file_writer *writer, const struct source *source,
                              struct source_request request, uint64_t *number)
{
    *number = 0;
    bool has_died = source_state(source) == SOURCE_DIED;
    TRY(series_file_catch_up(writer, source));
    char *unfinished =
        temporary_name(writer->prefix, source->run.pid, source->run.pid, writer->run);
    /* The shim has chosen its number, and must not find it free again after a thinning. */
    bool is_shim_writing = (has_died ? unlink(unfinished) : access(unfinished, F_OK)) == 0;
    free(unfinished);
    if ((is_shim_writing && !has_died) ||
        occupant_of(writer, writer->last_number) == THIS_RUN_AT_EXIT)
        return NULL;
    for (; occupant_of(writer, writer->last_number + 1) == STRANGER; writer->last_number++)
        if (!has_died)
            return error_new(
                "another run is using the prefix %s, so snapshots of process %d are left out",
                writer->prefix, source->run.pid);
    return add_next(writer, source, request, has_died, number);
}

static void remove_kept(const struct series_file_writer *writer, const char *prefix)
{
    for (size_t i = 0; i < writer->kept.count; i++)
        remove_if_of_run(prefix, writer->kept.items[i].number, writer->run);
}

/* The first process of a tree moves old snapshots aside as it starts, before the tool can act. */
static void remove_kept_from_archives(const struct series_file_writer *writer)
{
    VECTOR(char) pattern = {0};
    for (const char *at = writer->prefix; *at; at++) {
        vector_append(&pattern, "\\", strchr("*?[\\", *at) != NULL);
        vector_push(&pattern, *at);
    }
    vector_append(&pattern, ".old-*", sizeof(".old-*"));
    glob_t archives = {0};
    glob(pattern.items, GLOB_NOSORT, NULL, &archives);
    for (size_t i = 0; i < archives.gl_pathc; i++) {
        char *prefix = memory_format("%s/%s", archives.gl_pathv[i], text_basename(writer->prefix));
        remove_kept(writer, prefix);
        rmdir(archives.gl_pathv[i]);
        free(prefix);
    }
    globfree(&archives);
    vector_free(&pattern);
}

static void move_aside(const struct series_file_writer *writer)
{
    char stamp[32];
    time_t now = time(NULL);
    strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", gmtime(&now));
    char *archive = memory_format("%s.old-%s", writer->prefix, stamp);
    for (uint64_t number = 1; number <= writer->last_number; number++) {
        if (occupant_of(writer, number) != THIS_RUN)
            continue;
        char *path = series_file_name(writer->prefix, number);
        char *moved = memory_format("%s/%s", archive, text_basename(path));
        mkdir(archive, ACCESSPERMS);
        if (publish(path, moved) == 0)
            remove_if_of_run(writer->prefix, number, writer->run);
        free(moved);
        free(path);
    }
    free(archive);
}

void series_file_retire(struct series_file_writer *writer, bool worth_keeping)
{
    if (!worth_keeping && !writer->thins_all && writer->kept.count) {
        remove_kept(writer, writer->prefix);
        remove_kept_from_archives(writer);
    }
    move_aside(writer);
    writer->last_number = writer->kept.count = 0;
}
