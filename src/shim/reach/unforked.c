#include "shim/reach/unforked.h"

#include "common/proc_text.h"
#include "shim/base/os.h"

#include <string.h>
#include <sys/mman.h>

enum { MOST_SAVED = 256 << 20 };

static bool expects_memory;
static uint64_t mapped_pages;
static SCRATCH_ARRAY(struct saved {
    uintptr_t start;
    size_t size;
    void *bytes;
}) saved;

void unforked_expect_memory(void)
{
    expects_memory = true;
}

static uint64_t count_mapped_pages(void)
{
    char statm[96];
    os_read_file("/proc/thread-self/statm", statm, sizeof statm);
    const char *digits = statm;
    return proc_text_number(&digits, 10);
}

/* Lines are like "tfd:  5 events:  19 data:  55d0c00012a0  pos:0 …". */
static bool save_epoll_data(const char *line, void *context)
{
    static const char KEY[] = " data:";
    struct paused_process *process = context;
    const char *digits = strstr(line, KEY);
    if (digits) {
        digits += strlen(KEY) + strspn(digits + strlen(KEY), " ");
        SCRATCH_PUSH(&process->epoll_data, {proc_text_number(&digits, 16)});
    }
    return true;
}

static void save_if_epoll(int folder, const char *name, void *process)
{
    static const char KIND[] = "anon_inode:[eventpoll]";
    static char text[4096];
    if (OS_CALL(SYS_readlinkat, folder, name, text, sizeof text) != sizeof KIND - 1 ||
        memcmp(text, KIND, sizeof KIND - 1) != 0)
        return;
    emit_string(text, sizeof text, "/proc/thread-self/fdinfo/%s", name);
    os_read_lines(text, text, sizeof text, save_epoll_data, process);
}

static bool is_wanted(const struct mapping *mapping)
{
    return mapping->is_unforked && !mapping->is_shared && !mapping->is_device &&
           !os_is_own_memory(mapping->start, mapping->end);
}

static enum scan_obstacle save_memory(void)
{
    mappings map = {0};
    if (!memory_map_read(&map))
        return SCAN_NO_PROC;
    size_t total = 0;
    for (const struct mapping *mapping = map.items; mapping < map.items + map.count; mapping++) {
        size_t size = mapping->end - mapping->start;
        if (!is_wanted(mapping) || !mapping->is_dirty)
            continue;
        if ((total += size) > MOST_SAVED || !mapping->is_readable)
            return SCAN_UNSUITED_MEMORY;
        void *bytes = scratch_get(size);
        if (bytes)
            SCRATCH_PUSH(&saved,
                         {mapping->start, size, memcpy(bytes, (void *)mapping->start, size)});
    }
    return SCAN_NO_OBSTACLE;
}

enum scan_obstacle unforked_save(struct paused_process *process)
{
    static char entries[4096] __attribute__((aligned(8)));
    saved.count = saved.capacity = 0;
    if (!os_list_folder("/proc/thread-self/fd", entries, sizeof entries, save_if_epoll, process))
        return SCAN_NO_PROC;
    mapped_pages = count_mapped_pages();
    return expects_memory ? save_memory() : SCAN_NO_OBSTACLE;
}

enum scan_obstacle unforked_restore(mappings *map)
{
    if (!expects_memory && count_mapped_pages() != mapped_pages)
        return SCAN_MISSED_UNFORKED;
    for (const struct saved *part = saved.items; part < saved.items + saved.count; part++) {
        /* Nothing has been mapped since the fork, so the place is still free. */
        if (OS_CALL(SYS_mmap, part->start, part->size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1) < 0)
            return SCAN_SHORT_OF_MEMORY;
        memcpy((void *)part->start, part->bytes, part->size);
    }
    if (!memory_map_read(map))
        return SCAN_NO_PROC;
    for (size_t i = 0; i < map->count && !expects_memory; i++)
        if (is_wanted(&map->items[i]))
            return SCAN_MISSED_UNFORKED;
    return SCAN_NO_OBSTACLE;
}
