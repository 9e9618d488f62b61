#include "process/usage.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/live_layout.h"
#include "common/proc_text.h"
#include "common/units.h"
#include "process/process.h"

/* glibc gives each further arena aligned pieces of this size, up among the libraries. */
#define ARENA_SIZE (UINT64_C(64) << 20)
#define LOWEST_ARENA (UINT64_C(1) << 40)

enum {
    LARGEST_GUARD = 64 << 10,
    LARGEST_MEASURED = 1 << 30,
    PAGES_AT_ONCE = 256,
    MOST_THREADS = 32,
};

/* The anonymous pages of a mapping that are in memory or swapped. A stack is used from its top, so
 * there the first stretch without any ends the search. */
static uint64_t used_bytes(int pages, const struct proc_text_mapping *mapping, bool is_stack)
{
    enum { PRESENT = 63, SWAPPED = 62, FILE_BACKED = 61 };
    uint64_t page_size = sysconf(_SC_PAGESIZE), used = 0, entries[PAGES_AT_ONCE];
    uint64_t first = mapping->start / page_size, end = mapping->end / page_size;
    if (mapping->end - mapping->start > LARGEST_MEASURED && !is_stack)
        end = first + LARGEST_MEASURED / page_size;
    for (uint64_t before = UINT64_MAX; end > first && !(is_stack && used == before);) {
        size_t count = end - first < PAGES_AT_ONCE ? end - first : PAGES_AT_ONCE;
        end -= count;
        before = used;
        ssize_t size =
            pread(pages, entries, count * sizeof(*entries), (off_t)(end * sizeof(*entries)));
        for (ssize_t i = 0; i < size / (ssize_t)sizeof(*entries); i++)
            used +=
                (entries[i] >> PRESENT | entries[i] >> SWAPPED) & ~(entries[i] >> FILE_BACKED) & 1;
    }
    return used * page_size;
}

/* The kinds are told by the shapes that the loader and glibc leave. A neighbour that the kernel has
 * joined to one of them counts with it, so each figure is an upper bound. */
uint64_t usage_of_memory(pid_t pid, const char *map, struct record_memory *memory)
{
    char path[32], *text = memory_copy(map, strlen(map)), *rest = text;
    snprintf(path, sizeof(path), "/proc/%d/pagemap", pid);
    int pages = open(path, O_RDONLY | O_CLOEXEC);
    struct proc_text_mapping before = {.path = ""}, now;
    uint64_t code_inode = 0, profiler = 0;
    for (const char *line;
         pages >= 0 && (line = strsep(&rest, "\n")) && proc_text_mapping(line, &now);
         before = now) {
        code_inode = now.is_executable ? now.inode : code_inode;
        if (now.is_shared && !strstr(now.path, LIVE_NAME_START))
            memory->shared_size += now.end - now.start;
        bool is_data = now.is_writable && !now.is_shared && !now.inode,
             follows = before.end == now.start;
        bool is_bss = is_data && !*now.path && follows && before.is_writable && code_inode &&
                      before.inode == code_inode;
        bool has_guard = follows && !before.is_readable && !before.inode &&
                         before.end - before.start <= LARGEST_GUARD;
        if (is_bss ||
            (code_inode && now.inode == code_inode && !now.is_executable && now.is_readable))
            *(strstr(is_bss ? before.path : now.path, "/libheapsamp") ? &profiler
                                                                      : &memory->globals) +=
                used_bytes(pages, &now, false);
        else if (strcmp(now.path, "[heap]") == 0 ||
                 (is_data && now.start % ARENA_SIZE == 0 && now.start >= LOWEST_ARENA))
            memory->arenas += now.end - now.start;
        else if (strcmp(now.path, "[stack]") == 0 || (is_data && has_guard))
            memory->stacks += used_bytes(pages, &now, true);
    }
    if (pages >= 0)
        close(pages);
    free(text);
    return profiler;
}

void usage_of_time(pid_t pid, const char *status, struct record_activity *activity)
{
    enum { FIRST_TIME = 14, LAST_TIME = 17 }; /* Its own and its children's, in stat. */
    uint64_t tick = NANOSECONDS_PER_SECOND / sysconf(_SC_CLK_TCK),
             now = process_clock(CLOCK_BOOTTIME);
    char *stat = process_file(pid, "stat", NULL), *schedule = process_file(pid, "schedstat", NULL);
    uint64_t birth = (proc_text_stat_number(stat ?: "", PROC_STAT_STARTED) + 1) * tick;
    activity->age = now > birth ? now - birth : 0;
    for (int field = FIRST_TIME; stat && field <= LAST_TIME; field++)
        activity->cpu += proc_text_stat_number(stat, field) * tick;
    const char *queued = schedule ? strchr(schedule, ' ') : NULL;
    if (queued)
        activity->queued = strtoull(queued, NULL, 10);
    activity->peak_rss = proc_text_status_number(status, "VmHWM:") * 1024;
    struct process_ids threads = {0};
    process_list_threads(pid, &threads);
    for (size_t i = 0; i < threads.count && i < MOST_THREADS; i++) {
        char name[40];
        snprintf(name, sizeof(name), "task/%d/status", threads.items[i]);
        char *text = process_file(pid, name, NULL);
        activity->waits += proc_text_status_number(text ?: "", "\nvoluntary_ctxt_switches:");
        if (threads.items[i] != pid || !activity->queued)
            activity->preemptions +=
                proc_text_status_number(text ?: "", "nonvoluntary_ctxt_switches:");
        free(text);
    }
    vector_free(&threads);
    free(stat);
    free(schedule);
}
