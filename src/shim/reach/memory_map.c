#include "shim/reach/memory_map.h"

#include "common/proc_text.h"
#include "shim/base/os.h"

#include <fcntl.h>
#include <string.h>

enum { TEXT_SIZE = 4 * PATH_MAX, WINDOW = 512, SHORTEST_READ = 32 };

#define PAGE_PRESENT (1UL << 63)
#define PAGE_SWAPPED (1UL << 62)
#define PAGE_GUARD (1UL << 58) /* reading it would fault */

static const char *skip_field(const char *text)
{
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

/* "55d0-55d1 rw-p 00000000 fe:00 1098   /path" */
static void read_heading(const char *line, mappings *out)
{
    struct mapping mapping = {.start = proc_text_number(&line, 16)};
    line++;
    mapping.end = proc_text_number(&line, 16);
    line++;
    if (strnlen(line, 4) < 4)
        return;
    mapping.is_readable = line[0] == 'r';
    mapping.is_writable = line[1] == 'w';
    mapping.is_shared = line[3] == 's';
    line = skip_field(skip_field(skip_field(line)));
    mapping.is_anonymous = *line == '0';
    line = skip_field(line);
    mapping.is_device = strncmp(line, "/dev/", 5) == 0 && strncmp(line, "/dev/zero", 9) != 0 &&
                        strncmp(line, "/dev/shm/", 9) != 0;
    const char *slash = strrchr(line, '/');
    emit_string(mapping.name, sizeof mapping.name, "%s", slash ? slash + 1 : line);
    SCRATCH_PUSH(out, mapping);
}

static bool has_size(const char *line, const char *key)
{
    return strncmp(line, key, strlen(key)) == 0 && *skip_field(line) != '0';
}

static bool read_line(const char *line, void *context)
{
    mappings *out = context;
    struct mapping *last = out->count ? &out->items[out->count - 1] : NULL;
    if (*line < 'A' || *line > 'Z') {
        read_heading(line, out);
    } else if (last && strncmp(line, "VmFlags:", 8) == 0) {
        /* The kernel may drop "dp" pages at any time, so nothing depends on them. */
        last->is_unforked = (strstr(line, " dc") || strstr(line, " wf")) && !strstr(line, " dp");
        last->is_device |= strstr(line, " io") || strstr(line, " pf") || strstr(line, " mm");
    } else if (last) {
        last->is_dirty |= has_size(line, "Anonymous:") || has_size(line, "Swap:") ||
                          has_size(line, "Private_Hugetlb:") || has_size(line, "Shared_Hugetlb:");
    }
    return true;
}

bool memory_map_read(mappings *out)
{
    char *text = scratch_get(TEXT_SIZE);
    /* /proc/self has no mappings once the main thread has ended. */
    return text && os_read_lines("/proc/thread-self/smaps", text, TEXT_SIZE, read_line, out) &&
           out->count;
}

const struct mapping *memory_map_find(const mappings *map, uintptr_t address)
{
    for (size_t low = 0, high = map->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (address < map->items[middle].start)
            high = middle;
        else if (address >= map->items[middle].end)
            low = middle + 1;
        else
            return &map->items[middle];
    }
    return NULL;
}

static int pagemap = -1;
static unsigned page_shift;

/* The entries of /proc/self/pagemap that were read last. */
static struct {
    uintptr_t first, count;
    uint64_t entries[WINDOW];
} window;

/* `end` is how far the caller means to go. */
static uint64_t entry_of(uintptr_t page, uintptr_t end)
{
    if (page - window.first >= window.count) {
        uintptr_t wanted = (end >> page_shift) - page + SHORTEST_READ;
        wanted = wanted < WINDOW ? wanted : WINDOW;
        long length = pagemap < 0 ? 0
                                  : OS_CALL(SYS_pread64, pagemap, window.entries,
                                            wanted * sizeof(uint64_t), page * sizeof(uint64_t));
        if (length < (long)sizeof(uint64_t))
            return PAGE_PRESENT;
        window.first = page;
        window.count = (uintptr_t)length / sizeof(uint64_t);
    }
    return window.entries[page - window.first];
}

bool memory_map_open_pages(void)
{
    page_shift = (unsigned)__builtin_ctzl(os_page_size());
    pagemap = os_open("/proc/self/pagemap", O_RDONLY, 0);
    /* Under an emulator it may describe other addresses, so try it on two pages. */
    char *pages = scratch_get(2 * os_page_size());
    uintptr_t first = (uintptr_t)pages >> page_shift, end = (first + 2) << page_shift;
    if (pages)
        *(volatile char *)pages = 1;
    if (!pages || !(entry_of(first, end) & PAGE_PRESENT) || !window.count) {
        pagemap = -1;
        window.count = 0;
    }
    return pagemap >= 0;
}

static bool is_private_page_touched(uintptr_t page, uintptr_t end)
{
    uint64_t entry = entry_of(page, end);
    return entry & (PAGE_PRESENT | PAGE_SWAPPED) && !(entry & PAGE_GUARD);
}

/* A copy inherits no page table for shared memory, and reading a hole in it would fill the hole. */
static bool is_shared_page_touched(uintptr_t page, uintptr_t end)
{
    static uint8_t is_resident[WINDOW];
    static uintptr_t first, count;
    if (page - first >= count) {
        first = page;
        count = ((end - 1) >> page_shift) + 1 - page;
        count = count < WINDOW ? count : WINDOW;
        if (OS_CALL(SYS_mincore, page << page_shift, count << page_shift, is_resident) != 0)
            memset(is_resident, 0, sizeof is_resident);
    }
    return is_resident[page - first] & 1;
}

static uintptr_t end_of_page(uintptr_t address, uintptr_t limit)
{
    uintptr_t end = ((address >> page_shift) + 1) << page_shift;
    return end < limit ? end : limit;
}

void memory_map_for_touched(uintptr_t start, uintptr_t end, bool is_shared,
                            void (*visit)(uintptr_t start, uintptr_t end))
{
    for (uintptr_t at = start; at < end; at = end_of_page(at, end)) {
        uintptr_t page = at >> page_shift;
        if ((is_shared ? is_shared_page_touched : is_private_page_touched)(page, end))
            continue;
        if (start < at)
            visit(start, at);
        start = end_of_page(at, end);
    }
    if (start < end)
        visit(start, end);
}

uint64_t memory_map_resident_bytes(uintptr_t start, uintptr_t end)
{
    uint64_t bytes = 0;
    for (uintptr_t at = start; at < end; at = end_of_page(at, end))
        if (entry_of(at >> page_shift, end) & PAGE_PRESENT)
            bytes += end_of_page(at, end) - at;
    return bytes;
}
