#include "shim/output/spool.h"

#include "common/retention.h"
#include "common/series_name.h"
#include "shim/base/lock.h"
#include "shim/base/os.h"
#include "shim/base/run.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* A writer that takes longer than this has been killed or stopped. */
#define LONGEST_WRITE NANOSECONDS_PER_SECOND

enum { FIRST_AND_LAST = 2 };

/* Only one page stays mapped. The whole file is mapped from it for each write. */
static void *anchor;
static uint64_t file_size;
static char path[PATH_MAX];

/* Groups and access lists are not looked at, so this may say no where the kernel would say yes. */
static bool is_open_to(const char *prefix, uid_t user)
{
    const int length = series_name_folder_length(prefix);
    for (int end = 1; end <= length; end++) {
        struct stat status;
        if (prefix[end - 1] != '/')
            continue;
        emit_string(path, sizeof path, "%.*s", end, prefix);
        if (OS_CALL(SYS_newfstatat, AT_FDCWD, path, &status, 0) != 0)
            return false;
        const mode_t needed = end == length ? S_IWOTH | S_IXOTH : S_IXOTH;
        if ((status.st_mode >> (status.st_uid == user ? 6 : 0) & needed) != needed)
            return false;
    }
    return true;
}

static uint64_t choose_size(void)
{
    const uint64_t share = (uint64_t)run.options[OPTION_DISK_LIMIT] / SPOOL_PARTS_OF_LIMIT;
    const uint64_t size = share && share < SPOOL_MOST_BYTES ? share : SPOOL_MOST_BYTES;
    struct rlimit limit = {0};
    OS_CALL(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    return (limit.rlim_cur < size ? limit.rlim_cur : size) & -os_page_size();
}

static void map_file(void *unused)
{
    (void)unused;
    const int file = os_open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0644);
    struct stat status;
    if (file < 0)
        return;
    /* In a folder that others may write to, it could be theirs, or a link to some other file. */
    if (OS_CALL(SYS_fstat, file, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1 &&
        status.st_uid == OS_CALL(SYS_geteuid)) {
        uint64_t magic = 0;
        os_read(file, &magic, sizeof magic);
        file_size = (uint64_t)status.st_size;
        if (!file_size && OS_CALL(SYS_ftruncate, file, choose_size()) == 0)
            file_size = choose_size();
        const long page =
            file_size > SPOOL_HEADER_BYTES && (!magic || magic == SPOOL_MAGIC)
                ? OS_CALL(SYS_mmap, 0, os_page_size(), PROT_READ | PROT_WRITE, MAP_SHARED, file)
                : 0;
        anchor = page > 0 ? (void *)page : NULL;
    }
    os_close(file);
}

void spool_open(const char *prefix, uid_t user)
{
    if (!anchor && (user == SPOOL_ANY_USER || !is_open_to(prefix, user)) &&
        emit_string(path, sizeof path, "%s" SPOOL_ENDING, prefix))
        os_with_files(map_file, NULL);
}

bool spool_is_open(void)
{
    return anchor;
}

/* Only the kernel touches the mapping. Where a full disk or a file that has been cut short would
 * give us SIGBUS, it gives an error. */
struct access {
    struct spool_header *file;
    int pipe[2];
};

static bool copy(const struct access *access, void *to, const void *from, size_t size)
{
    for (long part; size; size -= (size_t)part) {
        part = OS_CALL(SYS_write, access->pipe[1], from, size);
        if (part <= 0 || OS_CALL(SYS_read, access->pipe[0], to, part) != part)
            return false;
        from = (const char *)from + part;
        to = (char *)to + part;
    }
    return true;
}

static bool change_writers(const struct access *access, int operation, int operand)
{
    return os_change_word(&access->file->writers, operation, operand);
}

/* The kernel can add to a word but not exchange it, so the lock is held by whoever counts only
 * itself. */
static bool lock(const struct access *access)
{
    for (const uint64_t deadline = os_now() + LONGEST_WRITE; os_now() < deadline;) {
        uint32_t writers = 0;
        if (!change_writers(access, FUTEX_OP_ADD, 1) ||
            !copy(access, &writers, &access->file->writers, sizeof writers))
            return false;
        if (writers == 1)
            return true;
        change_writers(access, FUTEX_OP_ADD, -1);
        os_wait(&writers, writers, LONGEST_WRITE / 1000);
        lock_show_progress(&lock_dump);
    }
    return change_writers(access, FUTEX_OP_SET, 1);
}

/* Writes all of the header but the lock. */
static bool publish(const struct access *access, const struct spool_header *header)
{
    return copy(access, &access->file->magic, &(uint64_t){SPOOL_MAGIC}, sizeof header->magic) &&
           copy(access, &access->file->given_up, &header->given_up,
                sizeof *header - offsetof(struct spool_header, given_up));
}

/* The lowest offset with that much room, or 0. */
static uint64_t find_room(const struct spool_header *header, uint64_t size)
{
    uint64_t offset = SPOOL_HEADER_BYTES, before = 0;
    for (int pass = 0; pass <= SPOOL_ENTRIES && offset != before; pass++) {
        before = offset;
        for (int i = 0; i < SPOOL_ENTRIES; i++) {
            const struct spool_entry other = header->entries[i];
            if (other.size && other.offset < offset + size && other.offset + other.size > offset)
                offset = other.offset + other.size;
        }
    }
    return offset == before && offset <= file_size && size <= file_size - offset ? offset : 0;
}

static struct spool_entry *find_free_entry(struct spool_header *header)
{
    for (int i = 0; i < SPOOL_ENTRIES; i++)
        if (!header->entries[i].size)
            return &header->entries[i];
    return NULL;
}

/* Gives up one of this run's snapshots, if it has more than `most`. */
static bool thin_own(struct spool_header *header, size_t most)
{
    static struct retention_entry own[SPOOL_ENTRIES];
    size_t count = 0;
    for (uint64_t i = 0; i < SPOOL_ENTRIES; i++) {
        const struct spool_entry entry = header->entries[i];
        if (!entry.size || entry.run != run.record.id)
            continue;
        size_t place = count++;
        for (; place && own[place - 1].time > entry.time; place--)
            own[place] = own[place - 1];
        own[place] = (struct retention_entry){i, entry.time};
    }
    if (count > most)
        header->entries[retention_thin(own, count)].size = 0;
    return count > most;
}

static bool drop_oldest(struct spool_header *header, bool only_ended)
{
    struct spool_entry *oldest = NULL;
    for (struct spool_entry *entry = header->entries; entry < header->entries + SPOOL_ENTRIES;
         entry++)
        if (entry->size && (entry->has_ended || !only_ended) &&
            (!oldest || entry->time < oldest->time))
            oldest = entry;
    if (oldest)
        oldest->size = 0;
    return oldest;
}

/* `header` is room for a copy of the file's. */
static int add_locked(const struct access *access, struct spool_header *header,
                      struct spool_entry entry, const char *text)
{
    if (!copy(access, header, access->file, sizeof *header))
        return ENOSPC;
    struct spool_entry *place = NULL;
    for (int attempt = 0;
         !(place = find_free_entry(header)) || !(entry.offset = find_room(header, entry.size));
         attempt++, header->given_up++)
        if (attempt == SPOOL_ENTRIES ||
            !(drop_oldest(header, true) || thin_own(header, FIRST_AND_LAST) ||
              drop_oldest(header, false)))
            return EFBIG;
    /* What has been given up must be off the list before its text is overwritten. */
    *place = entry;
    place->size = 0;
    if (!publish(access, header) ||
        !copy(access, (char *)access->file + entry.offset, text, entry.size))
        return ENOSPC;
    place->size = entry.size;
    if (run.options[OPTION_KEEP])
        thin_own(header, (size_t)run.options[OPTION_KEEP]);
    for (int i = 0; entry.has_ended && i < SPOOL_ENTRIES; i++)
        header->entries[i].has_ended |= header->entries[i].run == entry.run;
    return publish(access, header) ? 0 : ENOSPC;
}

int spool_add(struct spool_entry entry, const char *text)
{
    if (entry.size > file_size - SPOOL_HEADER_BYTES)
        return EFBIG;
    entry.run = run.record.id;
    entry.time = os_unix_time();
    /* With an old size of 0, mremap makes a second mapping of the same file. */
    const long whole = OS_CALL(SYS_mremap, anchor, 0, file_size, MREMAP_MAYMOVE);
    if (whole < 0)
        return (int)-whole;
    struct access access = {.file = (struct spool_header *)whole};
    struct spool_header *header = os_map(sizeof *header);
    int error = header ? (int)-OS_CALL(SYS_pipe2, access.pipe, O_NONBLOCK | O_CLOEXEC) : ENOMEM;
    if (!error) {
        error = ENOSPC;
        if (lock(&access)) {
            error = add_locked(&access, header, entry, text);
            change_writers(&access, FUTEX_OP_ADD, -1);
        }
        os_close(access.pipe[0]);
        os_close(access.pipe[1]);
    }
    os_unmap(header, sizeof *header);
    os_before_unmapping();
    OS_CALL(SYS_munmap, whole, file_size);
    return error;
}
