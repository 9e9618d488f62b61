#include "target/procfs.h"

#include "common/live_layout.h"
#include "common/os_call.h"
#include "common/proc_text.h"
#include "target/procfs_tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#define PAGE_PRESENT (1UL << 63)
#define PAGE_SWAPPED (1UL << 62)
#define PAGE_OF_FILE (1UL << 61)

/* Asking which pages of a mapping are in use takes half a second for each TiB. */
#define LARGEST_RESERVATION (1UL << 30)
#define LARGEST_MAPPING (1UL << 42)
/* Reading an absent private page costs the process an entry in its page tables. */
#define MOST_ABSENT_BYTES (4UL << 30)

/* A page of shared memory may hold data although this process has not touched it. Reading one that
 * nobody has touched makes it resident, so only small mappings are read whole. */
enum { SMALL_SHARED_MAPPING = 1 << 20, MAPS_STEP = 16 << 10 };

static int open_file(int pid, const char *name)
{
    char path[64];
    procfs_tasks_path(path, sizeof path, pid, name);
    return os_open(path, O_RDONLY, 0);
}

static void close_file(int *file)
{
    if (*file >= 0)
        os_close(*file);
    *file = -1;
}

void procfs_close(struct procfs_files *files)
{
    close_file(&files->maps);
    close_file(&files->memory);
    close_file(&files->pages);
    close_file(&files->pipe);
}

static int finish_opening(struct procfs_files *files)
{
    int error = files->memory < 0 ? -files->memory : files->maps < 0 ? -files->maps : 0;
    if (error)
        procfs_close(files);
    return error;
}

int procfs_open(struct procfs_files *files, int pid, procfs_opener *opener)
{
    int id = procfs_tasks_find_living(pid) ?: pid;
    *files = (struct procfs_files){pid, -1, open_file(id, "mem"), open_file(id, "pagemap"), -1};
    if (files->memory < 0 && opener)
        files->memory = opener(id);
    files->maps = open_file(id, files->pages < 0 ? "smaps" : "maps");
    return finish_opening(files);
}

int procfs_open_self(struct procfs_files *files, size_t page_size)
{
    /* /proc/self shows no memory once the main thread has ended. */
    *files = (struct procfs_files){0, -1, os_open("/proc/thread-self/mem", O_RDONLY, 0),
                                   os_open("/proc/thread-self/pagemap", O_RDONLY, 0), -1};
    /* Under an emulator they may describe other addresses, so they are tried on a variable. */
    volatile uint64_t known = (uintptr_t)files;
    uint64_t word = 0;
    OS_CALL(SYS_pread64, files->pages, &word, sizeof word, (uintptr_t)&known / page_size * 8);
    if (!(word & PAGE_PRESENT))
        close_file(&files->pages);
    OS_CALL(SYS_pread64, files->memory, &word, sizeof word, &known);
    if (word != known) {
        int ends[2] = {-1, -1};
        close_file(&files->memory);
        long result = OS_CALL(SYS_pipe2, ends, O_CLOEXEC | O_NONBLOCK);
        files->memory = result < 0 ? (int)result : ends[0];
        files->pipe = ends[1];
    }
    files->maps = os_open(files->pages < 0 ? "/proc/thread-self/smaps" : "/proc/thread-self/maps",
                          O_RDONLY, 0);
    return finish_opening(files);
}

static size_t read_memory(struct target *target, uintptr_t address, void *buffer, size_t size)
{
    const struct procfs_files *files = ((struct procfs *)target)->files;
    if (files->pipe < 0) {
        long length = OS_CALL(SYS_pread64, files->memory, buffer, size, address);
        target->is_gone |= size && length == 0;
        return length > 0 ? (size_t)length : 0;
    }
    /* A pipe copies a page's worth or nothing, so the steps must keep to whole pages. */
    size_t done = 0;
    for (long length = 1; done < size && length > 0; done += length > 0 ? (size_t)length : 0) {
        size_t to_boundary = -(address + done) & (target->page_size - 1);
        size_t step = to_boundary && to_boundary < size - done ? to_boundary : size - done;
        if ((length = OS_CALL(SYS_write, files->pipe, address + done, step)) > 0)
            length = os_read(files->memory, (char *)buffer + done, (size_t)length);
    }
    return done;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_shared_memory(const char *path)
{
    return starts_with(path, "/dev/zero") || starts_with(path, "/dev/shm/") ||
           starts_with(path, "/memfd:") || starts_with(path, "/SYSV") ||
           starts_with(path, "[anon_shmem:");
}

/* Reading a device's memory may have effects. */
static bool may_hold_pointers(const struct target_mapping *mapping)
{
    const char *path = mapping->path, *name = strrchr(path, '/');
    uintptr_t size = span_size(mapping->span);
    if (size > (mapping->is_readable ? LARGEST_MAPPING : LARGEST_RESERVATION) ||
        (mapping->inode && mapping->is_executable && !mapping->is_writable))
        return false;
    if (mapping->is_shared && name && strstr(name, LIVE_NAME_START))
        return false;
    if (is_shared_memory(path) || starts_with(path, "/dev/hugepages"))
        return true;
    return !starts_with(path, "/dev/") && !starts_with(path, "/sys/") && !starts_with(path, "[v") &&
           !starts_with(path, "anon_inode:") && (!mapping->is_shared || mapping->is_writable);
}

static bool is_read_whole(const struct target_mapping *mapping)
{
    return mapping->is_shared && span_size(mapping->span) <= SMALL_SHARED_MAPPING &&
           is_shared_memory(mapping->path);
}

static bool read_maps_text(struct procfs *procfs)
{
    struct scratch *scratch = procfs->target.scratch;
    procfs->maps_text.count = 0;
    long length = 0;
    while (SCRATCH_RESERVE(scratch, &procfs->maps_text, MAPS_STEP + 1) &&
           (length = OS_CALL(SYS_pread64, procfs->files->maps,
                             procfs->maps_text.items + procfs->maps_text.count, MAPS_STEP,
                             procfs->maps_text.count)) > 0)
        procfs->maps_text.count += (size_t)length;
    return length == 0 && procfs->maps_text.count && !scratch->has_failed;
}

static uint64_t figure_of(const char *line, const char *key)
{
    return starts_with(line, key) ? proc_text_status_number(line, key) << 10 : 0;
}

/* Reads the lines of smaps that follow a mapping's own, which end with its flags. */
static void read_figure(const char *line, struct target_mapping *mapping, uint64_t *written,
                        uint64_t *absent)
{
    *written += figure_of(line, "Anonymous:") + figure_of(line, "Swap:") +
                figure_of(line, "Private_Hugetlb:");
    if (!starts_with(line, "VmFlags:"))
        return;
    bool has_fault_handler = strstr(line, " um") || strstr(line, " ui");
    mapping->may_hold_pointers &= (*written || is_read_whole(mapping)) && !has_fault_handler;
    if (mapping->may_hold_pointers && span_size(mapping->span) > *written)
        *absent += span_size(mapping->span) - *written;
    *written = 0;
}

static void read_mappings(struct procfs *procfs)
{
    struct target *target = &procfs->target;
    uint64_t written = 0, absent = 0;
    char *line = procfs->maps_text.items, *end = line + procfs->maps_text.count;
    for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1) {
        *newline = '\0';
        size_t count = target->mappings.count;
        struct target_mapping *last = count ? &target->mappings.items[count - 1] : NULL;
        struct proc_text_mapping parsed;
        if (proc_text_mapping(line, &parsed)) {
            /* The file is read in parts, between which the process may change its mappings. */
            struct target_mapping mapping = {
                {last && last->span.end > parsed.start ? last->span.end : parsed.start, parsed.end},
                parsed.offset,
                parsed.inode,
                parsed.path,
                parsed.is_readable,
                parsed.is_writable,
                parsed.is_executable,
                parsed.is_shared,
                false};
            mapping.may_hold_pointers = may_hold_pointers(&mapping);
            if (!span_is_empty(mapping.span))
                SCRATCH_PUSH(target->scratch, &target->mappings, mapping);
        } else if (last) {
            read_figure(line, last, &written, &absent);
        }
    }
    procfs->is_too_sparse |= absent > MOST_ABSENT_BYTES;
}

static bool refresh(struct target *target)
{
    struct procfs *procfs = (struct procfs *)target;
    target->mappings.count = target->threads.count = procfs->pages.count = 0;
    procfs->waiter_has_run = false;
    /* Threads first, so that has_run covers the reading of the mappings too. */
    struct procfs_activity activity =
        procfs_tasks_read(procfs->files->pid, &procfs->waiter, target);
    procfs->switches = activity.is_running ? UINT64_MAX : activity.switches;
    if (!activity.is_listed)
        SCRATCH_PUSH(target->scratch, &target->threads, {.state = TARGET_RUNNING});
    if (read_maps_text(procfs))
        read_mappings(procfs);
    target->is_gone |= !target->mappings.count || procfs->is_too_sparse || activity.is_dying;
    return !target->is_gone;
}

static bool has_run(struct target *target)
{
    const struct procfs *procfs = (struct procfs *)target;
    if (procfs->waiter_has_run || procfs->switches == UINT64_MAX)
        return true;
    struct procfs_activity activity = procfs_tasks_read(procfs->files->pid, &procfs->waiter, NULL);
    return !activity.is_listed || activity.is_running || activity.switches != procfs->switches;
}

/* `last` is how far the caller means to go. The kernel's work grows with the entries asked for. */
static uint64_t page_entry(struct procfs *procfs, uintptr_t page, uintptr_t last)
{
    if (page - procfs->pages.first >= procfs->pages.count) {
        size_t count = last - page < PROCFS_PAGE_ENTRIES ? last - page + 1 : PROCFS_PAGE_ENTRIES;
        long length = OS_CALL(SYS_pread64, procfs->files->pages, procfs->pages.entries,
                              count * sizeof(uint64_t), page * sizeof(uint64_t));
        if (length < (long)sizeof(uint64_t))
            memset(procfs->pages.entries, 0, count * sizeof(uint64_t));
        procfs->pages.first = page;
        procfs->pages.count = length > 0 ? (size_t)length / sizeof(uint64_t) : count;
    }
    return procfs->pages.entries[page - procfs->pages.first];
}

/* The first page from `page` on that may be in use. From Linux 6.7 the kernel can pass over a vast
 * unused range at once, where reading pagemap takes seconds. Either way the owner gets its turn. */
static uintptr_t skip_unused(struct procfs *procfs, uintptr_t page, uintptr_t last)
{
    enum { PRESENT_OR_SWAPPED = 1 << 3 | 1 << 4, LEAST_SKIPPED = 1 << 16 };
    struct target *target = &procfs->target;
    if (page % PROCFS_PAGE_ENTRIES || last - page < LEAST_SKIPPED)
        return page;
    if (target->yield)
        target->yield(target->owner);
    struct {
        uint64_t start, end, categories;
    } found = {0, 0, 0};
    struct {
        uint64_t size, flags, start, end, walk_end, found, most_found, most_pages;
        uint64_t inverted, all_of, any_of, returned;
    } request = {sizeof request,
                 0,
                 page * target->page_size,
                 (last + 1) * target->page_size,
                 0,
                 (uintptr_t)&found,
                 1,
                 1,
                 0,
                 0,
                 PRESENT_OR_SWAPPED,
                 PRESENT_OR_SWAPPED};
    long count = target->is_gone
                     ? 0
                     : OS_CALL(SYS_ioctl, procfs->files->pages, _IOWR('f', 16, request), &request);
    return count < 0 ? page : count ? found.start / target->page_size : last;
}

/* The first run of written pages in a span that lies within one mapping, or outside all. */
static struct span written_pages(struct procfs *procfs, struct span span, bool is_shared,
                                 size_t most)
{
    const size_t size = procfs->target.page_size;
    const uintptr_t last = (span.end - 1) / size;
    struct span run = {0, 0};
    for (uintptr_t page = span.start / size; page <= last && span_size(run) <= most; page++) {
        page = run.end ? page : skip_unused(procfs, page, last);
        uint64_t entry = page_entry(procfs, page, last);
        /* A private page of a file becomes an anonymous one when it is written. */
        if (entry & (PAGE_PRESENT | PAGE_SWAPPED) && (is_shared || !(entry & PAGE_OF_FILE)))
            run = (struct span){run.end ? run.start : page * size, (page + 1) * size};
        else if (run.end)
            break;
    }
    return span_overlap(run, span);
}

static struct span first_written(struct target *target, struct span span, size_t most)
{
    struct procfs *procfs = (struct procfs *)target;
    const bool knows_pages = procfs->files->pages >= 0;
    for (struct span part; !span_is_empty(span); span.start = part.end) {
        size_t index = SPANS_FIRST_ABOVE(&target->mappings, span.start);
        const struct target_mapping *mapping =
            index < target->mappings.count ? &target->mappings.items[index] : NULL;
        bool is_inside = mapping && mapping->span.start <= span.start;
        part = !mapping    ? span
               : is_inside ? span_overlap(span, mapping->span)
                           : span_overlap(span, (struct span){0, mapping->span.start});
        /* Between the known mappings there may be newer ones. */
        if (is_inside ? !mapping->may_hold_pointers : span_size(part) > LARGEST_RESERVATION << 6)
            continue;
        if (is_inside && (!knows_pages || is_read_whole(mapping)))
            return part;
        struct span run = knows_pages
                              ? written_pages(procfs, part, is_inside && mapping->is_shared, most)
                              : (struct span){0, 0};
        if (!span_is_empty(run))
            return run;
    }
    return (struct span){0, 0};
}

static uint64_t resident_bytes(struct target *target, struct span span)
{
    const size_t size = target->page_size;
    uint64_t bytes = 0;
    /* Callers go up through the addresses, so the next few pages are asked for as well. */
    const uintptr_t last = span.end / size + PROCFS_PAGE_ENTRIES / 16;
    for (uintptr_t page = span.start / size; page * size < span.end; page++) {
        page = skip_unused((struct procfs *)target, page, (span.end - 1) / size);
        if (page_entry((struct procfs *)target, page, last) & PAGE_PRESENT)
            bytes += span_size(span_overlap(span, (struct span){page * size, (page + 1) * size}));
    }
    return bytes;
}

static void kernel_words(struct target *target, void (*visit)(void *, uintptr_t), void *context)
{
    procfs_tasks_kernel_words(((struct procfs *)target)->files->pid, visit, context);
}

void procfs_start(struct procfs *procfs, const struct procfs_files *files, struct scratch *scratch,
                  size_t page_size)
{
    static const struct target_methods WITH_PAGES = {refresh,       has_run,        read_memory,
                                                     first_written, resident_bytes, kernel_words};
    static const struct target_methods WITHOUT_PAGES = {refresh,       has_run, read_memory,
                                                        first_written, NULL,    kernel_words};
    *procfs = (struct procfs){.target = {files->pages < 0 ? &WITHOUT_PAGES : &WITH_PAGES, scratch,
                                         .page_size = page_size},
                              .files = files};
}
