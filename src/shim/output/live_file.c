#include "shim/output/live_file.h"

#include "common/units.h"
#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/output/live_guard.h"
#include "shim/reach/tracking.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

/* A dead process's profile waits for `heapsamp dump`, even across a restart, but not for ever. */
enum { LEFTOVERS_KEPT = 8, LEFTOVER_SECONDS = 24 * 3600 };

enum { NAME_SIZE = 64, FIRST_MAPPING = 256 << 10 };

struct live_header *live_file;
static char path[PATH_MAX];
static uint64_t reserved, mapped, file_size;
static char *result; /* a mapping of its own, which can grow without a descriptor */
static size_t result_mapped;

static struct leftover {
    int64_t time;
    char name[NAME_SIZE];
} leftovers[LEFTOVERS_KEPT + 1];
static int leftover_count;

static bool is_live_name(const char *name)
{
    size_t length = strlen(name), start = strlen(LIVE_NAME_START), end = strlen(LIVE_NAME_END);
    return length > start + end && length < NAME_SIZE &&
           strncmp(name, LIVE_NAME_START, start) == 0 &&
           strcmp(name + length - end, LIVE_NAME_END) == 0;
}

/* When the file's process last changed it, if that process is dead and was this user's; else -1. */
static int64_t time_of_death(int folder, const char *name)
{
    long file = OS_CALL(SYS_openat, folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return -1;
    int64_t time = -1;
    struct stat status;
    if (OS_CALL(SYS_fstat, file, &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_uid == OS_CALL(SYS_geteuid) &&
        /* An empty file is one that its maker has yet to lock. */
        (status.st_size == 0 || OS_CALL(SYS_flock, file, LOCK_SH | LOCK_NB) == 0)) {
        /* Writes through a mapping do not move the file's own time. */
        uint64_t head[offsetof(struct live_header, profiler_bytes) / 8] = {0};
        os_read((int)file, head, sizeof head);
        time = (int64_t)(head[offsetof(struct live_header, unix_origin) / 8] +
                         head[offsetof(struct live_header, last_change) / 8]);
        if (head[0] != LIVE_MAGIC)
            time = status.st_mtim.tv_sec * NANOSECONDS_PER_SECOND + status.st_mtim.tv_nsec;
        else if (head[offsetof(struct live_header, finished) / 8] >> 32)
            time = 0;
    }
    os_close((int)file);
    return time;
}

static void sweep(int folder, const char *name, void *context)
{
    (void)context;
    int64_t time = is_live_name(name) ? time_of_death(folder, name) : -1;
    if (time < 0)
        return;
    if (time < (int64_t)os_unix_time() - LEFTOVER_SECONDS * NANOSECONDS_PER_SECOND) {
        OS_CALL(SYS_unlinkat, folder, name, 0);
        return;
    }
    int place = leftover_count++;
    for (; place > 0 && leftovers[place - 1].time < time; place--)
        leftovers[place] = leftovers[place - 1];
    leftovers[place].time = time;
    emit_string(leftovers[place].name, NAME_SIZE, "%s", name);
    if (leftover_count > LEFTOVERS_KEPT)
        OS_CALL(SYS_unlinkat, folder, leftovers[--leftover_count].name, 0);
}

/* With no descriptor kept, the file cannot be lengthened later. So it starts as one long hole. */
static uint64_t choose_size(void)
{
    uint64_t size = run.record.automatic ? 256UL << 20 : 4UL << 30;
    struct rlimit limit;
    if (OS_CALL(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) != 0)
        return 0;
    return (limit.rlim_cur < size ? limit.rlim_cur : size) & ~(os_page_size() - 1);
}

/* The last quarter of the file is for the result of a scan. */
static uint64_t log_limit(void)
{
    return file_size / 4 * 3 & -os_page_size();
}

/* Removing dead processes' files means opening every file in the folder. So a child does it only
 * by chance, the more rarely the larger the folder is, and each pays for a few files on average. */
static bool is_chosen_to_sweep(void)
{
    enum { FOLDER_BYTES_EACH = 160 }; /* eight names, on tmpfs */
    struct stat status;
    return run.root_started == UINT64_MAX ||
           (OS_CALL(SYS_newfstatat, AT_FDCWD, run.live_folder, &status, 0) == 0 &&
            run.record.id % ((uint64_t)status.st_size + 1) < FOLDER_BYTES_EACH);
}

static int create(void)
{
    static char entries[2048] __attribute__((aligned(8)));
    leftover_count = 0;
    if (is_chosen_to_sweep())
        os_list_folder(run.live_folder, entries, sizeof entries, sweep, NULL);

    file_size = choose_size();
    if (file_size < FIRST_MAPPING)
        return EFBIG;
    if (!emit_string(path, sizeof path, "%s/" LIVE_NAME_FORMAT, run.live_folder, run.record.pid,
                     run.record.id))
        return ENAMETOOLONG;
    int file = os_open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (file < 0)
        return -file;
    long outcome = OS_CALL(SYS_flock, file, LOCK_EX | LOCK_NB);
    if (outcome == 0)
        outcome = OS_CALL(SYS_ftruncate, file, file_size);
    if (outcome == 0)
        outcome = OS_CALL(SYS_mmap, 0, FIRST_MAPPING, PROT_READ | PROT_WRITE, MAP_SHARED, file);
    result_mapped = os_page_size();
    long second = outcome > 0 && tracking_is_on
                      ? OS_CALL(SYS_mmap, 0, result_mapped, PROT_READ | PROT_WRITE, MAP_SHARED,
                                file, log_limit())
                      : 0;
    os_close(file);

    live_file = outcome > 0 ? (struct live_header *)outcome : NULL;
    result = second > 0 ? (char *)second : NULL;
    mapped = FIRST_MAPPING;
    reserved = 0;
    if (live_file && live_file_reserve(sizeof *live_file)) {
        static int origin;
        live_file->origin = origin = run.record.forked ? origin : run.record.pid;
        live_file->scan.result_offset = log_limit();
        return 0;
    }
    os_remove(path);
    live_file_unmap();
    return outcome < 0 ? (int)-outcome : ENOSPC;
}

struct scan_result *live_file_scan_result(size_t size, bool is_for_writing)
{
    const size_t page = os_page_size();
    size += -size & (page - 1);
    if (!result || size > file_size - log_limit())
        return NULL;
    if (size > result_mapped) {
        os_before_unmapping();
        long moved = OS_CALL(SYS_mremap, result, result_mapped, size, MREMAP_MAYMOVE);
        if (moved < 0)
            return NULL;
        result = (char *)moved;
        result_mapped = size;
    }
    for (size_t at = 0; is_for_writing && at < size; at += page)
        if (!os_try_writing(result + at))
            return NULL;
    return os_is_readable((uintptr_t)result + size - page) ? (struct scan_result *)result : NULL;
}

static void run_creation(void *error)
{
    *(int *)error = create();
}

int live_file_create(void)
{
    int error;
    os_with_files(run_creation, &error);
    return error;
}

bool live_file_reserve(uint64_t size)
{
    if (size > log_limit())
        return false;
    while (size > mapped) {
        uint64_t larger = 2 * mapped < file_size ? 2 * mapped : file_size;
        os_before_unmapping();
        long moved = OS_CALL(SYS_mremap, live_file, mapped, larger, MREMAP_MAYMOVE);
        if (moved < 0)
            return false;
        live_file = (struct live_header *)moved;
        mapped = larger;
        live_guard_watch(live_file, mapped, reserved);
    }
    /* When the kernel is the first to write to a page, lack of space is an error and no signal. */
    for (; reserved < size; reserved += os_page_size()) {
        char *page = (char *)live_file + reserved;
        if (!os_try_writing(page))
            return false;
        live_guard_watch(live_file, mapped, reserved + os_page_size());
        memset(page, 0, sizeof(struct timespec));
    }
    return true;
}

void live_file_unlink(void)
{
    /* A daemon that has changed its user may no longer be allowed to. */
    if (live_file && OS_CALL(SYS_unlinkat, AT_FDCWD, path, 0) != 0 &&
        os_is_readable((uintptr_t)live_file))
        live_file->finished = 1;
}

static void unmap_result(void)
{
    if (result)
        OS_CALL(SYS_munmap, result, result_mapped);
    result = NULL;
}

void live_file_unmap(void)
{
    os_before_unmapping();
    unmap_result();
    if (live_file)
        OS_CALL(SYS_munmap, live_file, mapped);
    live_file = NULL;
    live_guard_watch(NULL, 0, 0);
}

void live_file_make_private(void)
{
    if (live_file)
        OS_CALL(SYS_mmap, live_file, mapped, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
    unmap_result();
    path[0] = '\0';
}
