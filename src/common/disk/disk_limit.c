#include "common/disk/disk_limit.h"

#include "common/disk/spool_layout.h"
#include "common/disk/thinning.h"
#include "common/os_call.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

enum {
    BLOCK = 4096,
    /* Up to here, counting a folder costs about as much as writing a snapshot. */
    FEW_FILES = 200,
    FEW_NAMES = 5000,
    SNAPSHOTS_IN_FLIGHT = 4,
};

struct census {
    const struct disk_limit *limit;
    const char *name;                    /* the prefix's last part */
    char archive[THINNING_ARCHIVE_SIZE]; /* the ending of the folder that is being listed, or "" */
    size_t names, files;
    uint64_t bytes;
    struct thinning thinning;
    size_t capacity;
    uint64_t written_before; /* the ledger's, as the census began */
};

/* Stacks may be small. */
static struct census census;
static struct ledger latest;
static char ledger_path[PATH_MAX], path[PATH_MAX];

static uint64_t size_of(int folder, const char *name)
{
    struct stat status;
    if (OS_CALL(SYS_newfstatat, folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode))
        return 0;
    /* An earlier run's spool is mostly a hole, and is filled no further. */
    const uint64_t stored = (uint64_t)status.st_blocks * 512, size = (uint64_t)status.st_size;
    return ((census.archive[0] && stored && stored < size ? stored : size) + BLOCK - 1) / BLOCK *
           BLOCK;
}

static void show_progress(void)
{
    if (census.limit->show_progress)
        census.limit->show_progress();
}

/* The path of a file beside the prefix, or in one of its archives. */
static bool locate(char *buffer, const char *archive, const char *name)
{
    const char *prefix = census.limit->prefix;
    return *archive ? emit_string(buffer, PATH_MAX, "%s%s/%s", prefix, archive, name)
                    : emit_string(buffer, PATH_MAX, "%.*s%s", series_name_folder_length(prefix),
                                  prefix, name);
}

/* Not one that has been renamed, or replaced by a link. */
static bool is_archive(int folder, const char *name)
{
    static struct stat status;
    const char *ending = name + strlen(census.name), *time = ending + strlen(".old-");
    return strncmp(name, census.name, strlen(census.name)) == 0 &&
           strncmp(ending, ".old-", strlen(".old-")) == 0 && strspn(time, "0123456789") == 8 &&
           time[8] == '-' && !time[strspn(time, "0123456789-")] &&
           strlen(ending) < sizeof census.archive &&
           OS_CALL(SYS_newfstatat, folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(status.st_mode);
}

typedef void visitor(int folder, const char *name, void *unused);

static void visit_or_enter(int folder, const char *name, void *visit)
{
    static char archive[PATH_MAX], entries[8192] __attribute__((aligned(8)));
    if (!is_archive(folder, name)) {
        ((visitor *)visit)(folder, name, NULL);
        return;
    }
    show_progress();
    emit_string(census.archive, sizeof census.archive, "%s", name + strlen(census.name));
    if (locate(archive, census.archive, "."))
        os_list_folder(archive, entries, sizeof entries, (visitor *)visit, NULL);
    census.archive[0] = '\0';
}

/* Visits the files beside the prefix, and those in its archives. */
static void list_folder(visitor *visit)
{
    static char folder[PATH_MAX], entries[8192] __attribute__((aligned(8)));
    if (locate(folder, "", "."))
        os_list_folder(folder, entries, sizeof entries, visit_or_enter, (void *)visit);
}

static bool is_earlier_spool(const char *name)
{
    const size_t length = strlen(census.name);
    return census.archive[0] && strncmp(name, census.name, length) == 0 &&
           strcmp(name + length, SPOOL_ENDING) == 0;
}

/* By name alone, so other runs' files count too. */
static void count_roughly(int folder, const char *name, void *unused)
{
    uint64_t child;
    (void)unused;
    census.names++;
    if ((series_name_is_snapshot(name, census.name, &child) || is_earlier_spool(name)) &&
        ++census.files <= FEW_FILES)
        census.bytes += size_of(folder, name);
}

/* An earlier run's spool has no head. */
static bool name_file(const struct thinning_file *file)
{
    static char start[PATH_MAX], stem[PATH_MAX];
    if (!locate(start, file->archive, census.name))
        return false;
    if (!file->head.tree)
        return emit_string(path, sizeof path, "%s" SPOOL_ENDING, start);
    return emit_string(stem, sizeof stem, file->has_pid_in_name ? "%s_%d" : "%s", start,
                       file->head.pid) &&
           series_name_snapshot(path, stem, file->head.number);
}

static bool is_ours(struct thinning_file *file, const char *name)
{
    static char text[SERIES_IDENTITY_BYTES];
    return locate(path, file->archive, name) &&
           series_store_peek(path, text, sizeof text, &file->head) && file->head.tree &&
           (file->archive[0] || file->head.tree == census.limit->tree) && name_file(file) &&
           strcmp(path + series_name_folder_length(path), name) == 0;
}

static void note_if_ours(int folder, const char *name, void *unused)
{
    struct thinning *thinning = &census.thinning;
    uint64_t child = 0;
    (void)unused;
    if (!(series_name_is_snapshot(name, census.name, &child) || is_earlier_spool(name)) ||
        thinning->file_count == census.capacity)
        return;
    show_progress();
    struct thinning_file *file = &thinning->files[thinning->file_count];
    *file = (struct thinning_file){.bytes = size_of(folder, name), .has_pid_in_name = child};
    memcpy(file->archive, census.archive, sizeof file->archive);
    if (file->bytes && (is_earlier_spool(name) || is_ours(file, name))) {
        thinning->file_count++;
        thinning->bytes += file->bytes;
    }
}

/* An archive goes with its last file. Its ledger would no longer be true. */
static int remove_file(const struct thinning_file *file)
{
    show_progress();
    const int error =
        name_file(file) ? (int)-OS_CALL(SYS_unlinkat, AT_FDCWD, path, 0) : ENAMETOOLONG;
    static char beside[PATH_MAX];
    if (file->archive[0] && locate(beside, file->archive, "")) {
        if (ledger_name(path, beside, file->head.tree))
            os_remove(path);
        OS_CALL(SYS_unlinkat, AT_FDCWD, beside, AT_REMOVEDIR);
    }
    return error;
}

static void add_written(struct ledger *ledger, const void *bytes)
{
    ledger->used += *(const uint64_t *)bytes;
    ledger->written += *(const uint64_t *)bytes;
}

/* What others wrote during the census may be in it or not. Counting it again is on the safe side.
 */
static void enter_census(struct ledger *ledger, const void *unused)
{
    (void)unused;
    ledger->used = census.thinning.bytes + ledger->written - census.written_before;
    ledger->thinned.snapshots += census.thinning.thinned.snapshots;
    ledger->thinned.bytes += census.thinning.thinned.bytes;
    ledger->thinned.processes += census.thinning.thinned.processes;
}

static __attribute__((noinline)) void count_and_thin(uint64_t threshold, uint64_t room)
{
    const struct disk_limit *limit = census.limit;
    struct thinning *thinning = &census.thinning;
    census.capacity = 2 * census.files + FEW_FILES;
    size_t size = census.capacity *
                  (sizeof *thinning->files + sizeof *thinning->entries + sizeof *thinning->series);
    thinning->files = limit->map(size);
    if (!thinning->files)
        return;
    thinning->entries = (struct retention_entry *)(thinning->files + census.capacity);
    thinning->series = (struct thinning_series *)(thinning->entries + census.capacity);
    thinning->is_alive = limit->is_alive;
    thinning->remove = remove_file;

    census.written_before = ledger_read(ledger_path, &latest) ? latest.written : 0;
    list_folder(note_if_ours);
    /* A tenth at a time, so that a census is rare. */
    if (thinning->bytes > threshold)
        thinning_run(thinning, threshold - room / 10, room);
    limit->unmap(thinning->files, size);
    ledger_update(ledger_path, enter_census, NULL, &latest);
}

/* A spool counts at its full length, since those who fill it cannot delete files to make room. */
static uint64_t room_for_files(const struct disk_limit *limit)
{
    const uint64_t most = limit->bytes / SPOOL_PARTS_OF_LIMIT,
                   spool = emit_string(path, sizeof path, "%s" SPOOL_ENDING, limit->prefix)
                               ? size_of(AT_FDCWD, path)
                               : 0;
    return limit->bytes - (spool < most ? spool : most);
}

bool disk_limit_add(const struct disk_limit *limit, const char *snapshot)
{
    if (!limit->bytes || !limit->tree || !ledger_name(ledger_path, limit->prefix, limit->tree))
        return true;
    const uint64_t size = size_of(AT_FDCWD, snapshot), spare = SNAPSHOTS_IN_FLIGHT * size;
    const uint64_t room = room_for_files(limit),
                   threshold = room - (spare < room / 4 ? spare : room / 4);
    const bool has_ledger = ledger_update(ledger_path, add_written, &size, &latest);
    if (has_ledger && latest.used <= threshold)
        return true;

    census = (struct census){.limit = limit,
                             .name = limit->prefix + series_name_folder_length(limit->prefix)};
    list_folder(count_roughly);
    if (!has_ledger && census.files <= FEW_FILES && census.names <= FEW_NAMES &&
        census.bytes <= threshold)
        return true;
    /* Before the census, so that every file is in the one or is added to the other. */
    ledger_create(ledger_path, limit->bytes);
    count_and_thin(threshold, room);
    return census.thinning.bytes <= room;
}
