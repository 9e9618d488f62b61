#include "series/series_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/options.h"
#include "common/os_call.h"
#include "process/find.h"
#include "series/abridge.h"
#include "series/series_room.h"
#include "util/intern.h"
#include "util/text.h"

char *series_file_name(const char *prefix, uint64_t number)
{
    char path[PATH_MAX];
    series_name_snapshot(path, prefix, number);
    return memory_format("%s", path);
}

bool series_file_peek(const char *path, struct series_head *head)
{
    char text[SERIES_HEAD_BYTES];
    return series_store_peek(path, text, sizeof(text), head);
}

enum occupant { NOBODY, THIS_RUN, THIS_RUN_AT_EXIT, STRANGER };

static enum occupant occupant_of(const struct series_file_writer *writer, uint64_t number)
{
    char *path = series_file_name(writer->prefix, number);
    struct series_head head;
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
    struct series_head head;
    if (series_file_peek(path, &head) && head.run == run)
        unlink(path);
    free(path);
}

static void thin(struct series_file_writer *writer)
{
    /* Forget the files that the shim's own thinning or the disk limit has deleted. */
    size_t count = 0;
    for (size_t i = 0; i < writer->kept.count; i++) {
        char path[PATH_MAX];
        series_name_snapshot(path, writer->prefix, writer->kept.items[i].number);
        if (access(path, F_OK) == 0)
            writer->kept.items[count++] = writer->kept.items[i];
    }
    for (; count > writer->most_kept; count--)
        remove_if_of_run(writer->prefix, retention_thin(writer->kept.items, count), writer->run);
    writer->kept.count = count;
}

static void advance(struct series_file_writer *writer, bool is_thinned)
{
    writer->last_number++;
    if (is_thinned)
        vector_push(&writer->kept, {writer->last_number, process_now()});
}

struct error *series_file_catch_up(struct series_file_writer *writer, const struct source *source)
{
    struct live_header header;
    TRY(error_context(live_read_header(source->file, &header), "%s", source->path));
    const char *prefix = intern(header.prefix);
    /* Root must not write wherever another user's process says. */
    if (prefix[0] != '/' ||
        (writer->prefix && prefix != writer->prefix && source->owner != geteuid()))
        return error_new("%s: the prefix '%s' cannot be used", source->path, prefix);
    if (prefix != writer->prefix) {
        writer->prefix = prefix;
        writer->last_number = writer->kept.count = 0;
    }
    /* The number is untrusted, so bound the loop. The files that the shim has kept are recent, or
     * known already. */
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

/* The prefix without the process's _PID. */
static const char *base_of(const struct series_file_writer *writer, const struct source *source)
{
    const char *prefix = writer->prefix, *ending = intern_format("_%d", source->run.pid);
    return text_ends_with(prefix, ending) ? intern_bytes(prefix, strlen(prefix) - strlen(ending))
                                          : prefix;
}

/* The name under which process `pid` writes a snapshot of the source. */
static void name_temporary(char *buffer, const struct series_file_writer *writer,
                           const struct source *source, pid_t pid)
{
    series_name_temporary(buffer, base_of(writer, source), pid, writer->run);
}

static int fill_file(int file, void *context)
{
    const struct source_snapshot *snapshot = context;
    return os_write(file, snapshot->text, snapshot->size);
}

/* A dead process's live profile is deleted next, so this is the only copy. */
static int fill_and_sync_file(int file, void *context)
{
    return fill_file(file, context) ?: fsync(file) != 0 && errno != EINVAL ? errno : 0;
}

static void tell_shim(const struct source *source, uint64_t number)
{
    error_warn_of(
        source_write(source, offsetof(struct live_header, last_number), &number, sizeof(number)));
}

static struct error *add_next(struct series_file_writer *writer, const struct source *source,
                              struct source_request request, bool has_died, uint64_t *number)
{
    request.number = writer->last_number + 1;
    request.tree = source->run.is_attached ? series_room_attached_tree() : 0;
    struct source_snapshot snapshot;
    TRY(source_take_snapshot(source, &request, &snapshot));
    if (!request.trigger && !has_died && !source->run.is_attached && abridge_snapshot(&snapshot))
        writer->most_kept = series_room_for_large(writer->most_kept);
    series_room_compress(&snapshot);
    char *path = series_file_name(writer->prefix, request.number);
    char temporary[PATH_MAX];
    name_temporary(temporary, writer, source, getpid());
    struct error *error = NULL;
    int cause = EEXIST;
    /* Sites that come and go would look like growth. */
    if (snapshot.gap == LIVE_NO_ROOM && !has_died)
        error = error_new("%s cannot grow, so snapshots are left out; is its file system full?",
                          source->path);
    else if (has_died || (!snapshot.gap && source_state(source) == SOURCE_RUNNING))
        cause = series_store_write(temporary, path, has_died ? fill_and_sync_file : fill_file,
                                   &snapshot);

    if (!cause && !has_died && source_state(source) == SOURCE_CLOSED) {
        /* After an exec the file would be in the new run's way. */
        remove_if_of_run(writer->prefix, request.number, writer->run);
    } else if (!cause) {
        *number = request.number;
        tell_shim(source, request.number);
        advance(writer, !request.trigger || writer->thins_all);
        thin(writer);
        series_room_make(base_of(writer, source), path);
    } else if (cause != EEXIST) {
        error = error_new("%s: cannot write: %s", path, strerror(cause));
    }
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
    bool has_died = source_state(source) == SOURCE_DIED || request.trigger == RECORD_AT_EXIT;
    TRY(series_file_catch_up(writer, source));
    char unfinished[PATH_MAX];
    name_temporary(unfinished, writer, source, source->run.pid);
    /* The shim has chosen its number, and must not find it free again after a thinning. */
    bool is_shim_writing = (has_died ? unlink(unfinished) : access(unfinished, F_OK)) == 0;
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

typedef void snapshot_visitor(const char *path, const struct series_head *head, void *context);

static void visit_series(const char *prefix, bool of_children, snapshot_visitor *visit,
                         void *context)
{
    const char *name = text_basename(prefix), *folder = intern_folder(prefix);
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        uint64_t child;
        struct series_head head;
        if (!series_name_is_snapshot(entry->d_name, name, &child) || of_children != (child != 0))
            continue;
        char *path = memory_format("%s%s", folder, entry->d_name);
        series_file_peek(path, &head);
        /* With another pid inside, heap_2.0001.heap has a prefix of its own. */
        if (!child || (int)child == head.pid)
            visit(path, &head, context);
        free(path);
    }
    closedir(listing);
}

struct use_search {
    struct find_entries live;
    pid_t except;
    bool is_in_use;
};

static void note_use(const char *path, const struct series_head *head, void *context)
{
    struct use_search *search = context;
    struct process owner;
    (void)path;
    if (head->pid == search->except || !process_read(head->pid, &owner) ||
        owner.started != head->started)
        return;
    search->is_in_use |= process_variable(owner.pid, options_table[OPTION_PREFIX].variable) != NULL;
    for (size_t i = 0; i < search->live.count; i++)
        search->is_in_use |= search->live.items[i].run == head->run;
}

bool series_file_is_in_use(const char *prefix, const char *live_folder, pid_t except)
{
    struct use_search search = {.except = except};
    find_list(live_folder, &search.live);
    visit_series(prefix, false, note_use, &search);
    find_free(&search.live);
    return search.is_in_use;
}

struct clearing {
    const char *prefix;
    bool deletes, has_archive;
    char archive[PATH_MAX];
    struct use_search use;
};

static void clear_file(const char *path, const struct series_head *head, void *context)
{
    struct clearing *clearing = context;
    (void)head;
    if (clearing->deletes) {
        unlink(path);
        return;
    }
    clearing->has_archive =
        clearing->has_archive ||
        series_store_make_archive(clearing->archive, clearing->prefix, time(NULL));
    char *moved = memory_format("%s/%s", clearing->archive, text_basename(path));
    if (clearing->has_archive)
        series_store_move(path, moved);
    free(moved);
}

static void clear_unused_file(const char *path, const struct series_head *head, void *context)
{
    struct clearing *clearing = context;
    clearing->use.is_in_use = false;
    note_use(path, head, &clearing->use);
    if (!clearing->use.is_in_use)
        clear_file(path, head, clearing);
}

void series_file_clear(const char *prefix, bool deletes)
{
    struct clearing clearing = {.prefix = prefix, .deletes = deletes};
    find_list(find_folder(NULL), &clearing.use.live);
    visit_series(prefix, false, clear_file, &clearing);
    visit_series(prefix, true, clear_unused_file, &clearing);
    find_free(&clearing.use.live);
}

static void move_aside(const struct series_file_writer *writer)
{
    struct clearing clearing = {.prefix = writer->prefix};
    for (uint64_t number = 1; number <= writer->last_number; number++) {
        char *path = series_file_name(writer->prefix, number);
        if (occupant_of(writer, number) == THIS_RUN)
            clear_file(path, NULL, &clearing);
        free(path);
    }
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
