#include "process/attach/saved_pointers.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/proc_text.h"
#include "util/intern.h"

#define LONGEST_SEARCH (1000 * MILLISECOND)
#define IS_IN_RAM (UINT64_C(1) << 63) /* In an entry of the page map. */

enum { PAGE = 4096, PAGES_LOOKED_UP = 4096, PAGES_READ = 32 };

static const char *const names[] = {"free", "realloc", "malloc", "calloc"};

struct search {
    struct attach_request *request;
    uint64_t functions[COUNT_OF(names)], lowest, highest, deadline;
    int page_map, memory; /* process_vm_readv would unshare the pages of a forked worker. */
    uint64_t entries[PAGES_LOOKED_UP], words[PAGES_READ * (PAGE / sizeof(uint64_t))];
};

static void search_pages(struct search *search, uint64_t start, size_t pages)
{
    struct attach_request *request = search->request;
    const uint64_t lowest = search->lowest, width = search->highest - lowest;
    const ssize_t size = pread(search->memory, search->words, pages * PAGE, (off_t)start);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof(uint64_t); i++) {
        if (search->words[i] - lowest > width)
            continue;
        for (size_t j = 0; j < COUNT_OF(names); j++)
            if (search->words[i] == search->functions[j] &&
                request->saved_pointer_count < ATTACH_MOST_SAVED_POINTERS)
                request->saved_pointers[request->saved_pointer_count++] =
                    start + i * sizeof(uint64_t);
    }
}

/* Reading the other pages would bring them in from swap, or make page tables for them. */
static void search_resident(struct search *search, uint64_t start, uint64_t end)
{
    for (size_t count; start < end && process_now() < search->deadline; start += count * PAGE) {
        count = (end - start) / PAGE < PAGES_LOOKED_UP ? (end - start) / PAGE : PAGES_LOOKED_UP;
        if (pread(search->page_map, search->entries, count * sizeof(uint64_t),
                  (off_t)(start / PAGE * sizeof(uint64_t))) != (ssize_t)(count * sizeof(uint64_t)))
            return;
        for (size_t first = 0, pages; first < count; first += pages ?: 1) {
            for (pages = 0; pages < PAGES_READ && first + pages < count &&
                            search->entries[first + pages] & IS_IN_RAM;)
                pages++;
            if (pages)
                search_pages(search, start + first * PAGE, pages);
        }
    }
}

/* Shared memory is left alone, since the hooks are not in the other processes. */
static void search_mapping(struct search *search, const char *line)
{
    struct proc_text_mapping mapping;
    if (proc_text_mapping(line, &mapping) && mapping.is_writable && !mapping.is_executable &&
        !mapping.is_shared && !mapping.inode)
        search_resident(search, mapping.start, mapping.end);
}

void saved_pointers_find(const struct image *image, struct attach_request *request)
{
    struct search *search = memory_zeroed(1, sizeof(*search));
    search->request = request;
    search->lowest = UINT64_MAX;
    search->deadline = process_now() + LONGEST_SEARCH;
    search->page_map = open(intern_format("/proc/%d/pagemap", image->reader), O_RDONLY | O_CLOEXEC);
    search->memory = open(intern_format("/proc/%d/mem", image->reader), O_RDONLY | O_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const uint64_t address = search->functions[i] = image_allocator_function(image, names[i]);
        search->lowest = address && address < search->lowest ? address : search->lowest;
        search->highest = address > search->highest ? address : search->highest;
    }
    request->saved_pointer_count = 0;
    char *map = process_file(image->reader, "maps", NULL);
    for (char *rest = map; rest;)
        search_mapping(search, strsep(&rest, "\n"));
    free(map);
    if (search->page_map >= 0)
        close(search->page_map);
    if (search->memory >= 0)
        close(search->memory);
    free(search);
}
