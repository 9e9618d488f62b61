#include "series/leftovers.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/disk/spool_layout.h"
#include "common/os_call.h"
#include "common/series_store.h"
#include "process/find.h"
#include "series/series_room.h"
#include "util/intern.h"
#include "util/text.h"

static const char *spool_of(const char *prefix)
{
    return intern_format("%s" SPOOL_ENDING, prefix);
}

static const char *file_in_series(const char *stem, uint64_t number)
{
    char path[PATH_MAX];
    series_name_snapshot(path, stem, number);
    return intern(path);
}

static off_t place_of_entry(size_t index)
{
    return (off_t)(offsetof(struct spool_header, entries) + index * sizeof(struct spool_entry));
}

/* False if the entry is free, or a process has reused its room meanwhile. */
static bool read_entry(int spool, const char *prefix, size_t index, struct leftover *leftover)
{
    struct spool_entry entry, again;
    if (pread(spool, &entry, sizeof(entry), place_of_entry(index)) != sizeof(entry) ||
        !entry.size || entry.size > SPOOL_MOST_BYTES)
        return false;
    char *text = memory_resize(NULL, entry.size, 1);
    if (pread(spool, text, entry.size, (off_t)entry.offset) != (ssize_t)entry.size ||
        pread(spool, &again, sizeof(again), place_of_entry(index)) != sizeof(again) ||
        again.size != entry.size || again.time != entry.time) {
        free(text);
        return false;
    }
    const char *file = file_in_series(
        entry.pid ? intern_format("%s_%u", prefix, (unsigned)entry.pid) : prefix, entry.number);
    *leftover = (struct leftover){intern_format("%s (%s)", spool_of(prefix), text_basename(file)),
                                  file, text, entry.size};
    return true;
}

/* Returns a descriptor, or -1. */
static int open_spool(const char *prefix, int access)
{
    const int spool = open(spool_of(prefix), access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    uint64_t magic = 0;
    if (spool < 0 && errno != ENOENT)
        error_warn("%s: %s", spool_of(prefix), strerror(errno));
    if (spool < 0 ||
        (read(spool, &magic, sizeof(magic)) == sizeof(magic) && (!magic || magic == SPOOL_MAGIC)))
        return spool;
    close(spool);
    return -1;
}

static void warn_of_thinning(int spool, const char *prefix)
{
    uint32_t count = 0;
    if (pread(spool, &count, sizeof(count), offsetof(struct spool_header, given_up)) > 0 && count)
        error_warn("%s was full, so %u snapshots were given up, first those of ended processes",
                   spool_of(prefix), count);
}

void leftovers_find_spooled(const char *prefix, struct leftovers *leftovers)
{
    const int spool = open_spool(prefix, O_RDONLY);
    if (spool < 0)
        return;
    warn_of_thinning(spool, prefix);
    uint64_t total = 0;
    struct leftover leftover;
    for (size_t i = 0; i < SPOOL_ENTRIES && total < SPOOL_MOST_BYTES; i++) {
        if (read_entry(spool, prefix, i, &leftover)) {
            vector_push(leftovers, leftover);
            total += leftover.size;
        }
    }
    close(spool);
}

static int fill(int file, void *context)
{
    const struct leftover *leftover = context;
    return os_write(file, leftover->text, leftover->size);
}

void leftovers_unpack_spool(const char *prefix, bool is_unused)
{
    /* In a folder that others may write to, it could be theirs, or a link to some other file. */
    const int spool = open_spool(prefix, O_RDWR);
    struct stat status;
    if (spool >= 0 &&
        (fstat(spool, &status) != 0 || status.st_nlink != 1 || status.st_uid != geteuid())) {
        close(spool);
        return;
    }
    if (spool < 0)
        return;
    warn_of_thinning(spool, prefix);
    char temporary[PATH_MAX];
    series_name_temporary(temporary, prefix, getpid(), 0);
    uint64_t total = 0;
    struct leftover leftover;
    for (size_t i = 0; i < SPOOL_ENTRIES && total < SPOOL_MOST_BYTES; i++) {
        if (!read_entry(spool, prefix, i, &leftover))
            continue;
        /* One that stays in the spool is still read from there. */
        is_unused &= series_store_write(temporary, leftover.file, fill, &leftover) == 0 &&
                     pwrite(spool, &(uint64_t){0}, sizeof(uint64_t), place_of_entry(i)) > 0;
        series_room_make(prefix, leftover.file);
        total += leftover.size;
        free(leftover.text);
    }
    if (is_unused)
        unlink(spool_of(prefix));
    close(spool);
}

static bool stat_folder(const char *prefix, struct stat *status)
{
    return stat(intern_format("%.*s.", series_name_folder_length(prefix), prefix), status) == 0;
}

/* Any user can make a live profile that names any prefix, so another user's must be borne out by
 * the snapshots, or be that of the folder's owner. */
static bool is_of_prefix(const char *prefix, const struct leftovers_known *known,
                         const struct source *source, const char *own_prefix)
{
    struct stat ours, theirs;
    const char *name = text_basename(own_prefix);
    if (map_get(&known->runs, source->run.id))
        return true;
    return series_name_extends(name, strlen(name), text_basename(prefix)) &&
           stat_folder(prefix, &ours) && stat_folder(own_prefix, &theirs) &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino &&
           (source->owner == geteuid() || source->owner == ours.st_uid ||
            map_get(&known->trees, source->run.tree));
}

static void add_live(const struct source *source, const char *file, struct leftovers *leftovers)
{
    struct source_snapshot snapshot;
    struct error *error = source_take_snapshot(source, &(struct source_request){0}, &snapshot);
    if (error)
        error_warn("skipped %s", error_message(error));
    else
        vector_push(leftovers, {intern(source->path), file, snapshot.text, snapshot.size});
    error_free(error);
}

static void consider_live(const char *prefix, const struct leftovers_known *known,
                          const struct source *source, struct leftovers *leftovers)
{
    struct live_header header;
    if (!error_is_none(live_read_header(source->file, &header)))
        return;
    const enum source_state state = source_state(source);
    const bool is_wanted = is_of_prefix(prefix, known, source, header.prefix) &&
                           (state == SOURCE_DIED ||
                            (state == SOURCE_RUNNING && !map_get(&known->runs, source->run.id)));
    if (is_wanted && (!known->trees.count || map_get(&known->trees, source->run.tree)))
        add_live(source, file_in_series(header.prefix, header.last_number + 1), leftovers);
    else if (is_wanted && state == SOURCE_DIED)
        error_warn("process %d of an earlier run was killed or crashed; for its last state, run: "
                   "heapsamp dump %s",
                   source->run.pid, text_shell_word(source->path));
}

void leftovers_find_live(const char *prefix, const struct leftovers_known *known,
                         struct leftovers *leftovers)
{
    struct find_entries entries = {0};
    find_list(find_folder(NULL), &entries);
    for (size_t i = 0; i < entries.count; i++) {
        struct source source;
        error_free(source_open(entries.items[i].path, SOURCE_ANY_OWNER, &source));
        if (source.path)
            consider_live(prefix, known, &source, leftovers);
        source_close(&source);
    }
    find_free(&entries);
}
