#include "shim/python/memory.h"

#include "common/record.h"
#include "shim/base/os.h"
#include "shim/base/thread.h"

#include <sys/uio.h>

enum {
    LINE = 512,
    LINES = 32,
    LONGEST_TEXT = 4 * RECORD_SCRIPT_TEXT_SIZE,
    LARGEST_TABLE = 1 << 20
};

static struct copies {
    uintptr_t starts[LINES]; /* a cache, since members come in clusters */
    char lines[LINES][LINE];
    char function[LONGEST_TEXT], file[LONGEST_TEXT], table[LARGEST_TABLE];
} * copies;

void memory_open(struct memory *memory, enum memory_care care)
{
    memory->care = care;
    if (care == MEMORY_PROBED)
        memset(memory->readable, 0, sizeof memory->readable);
    if (care == MEMORY_COPIED && (copies || (copies = os_reserve(sizeof *copies, -1))))
        memset(copies->starts, 0, sizeof copies->starts);
}

static bool probe(struct memory *memory, uintptr_t start, size_t size)
{
    for (uintptr_t page = start / MEMORY_PAGE; page <= (start + size - 1) / MEMORY_PAGE; page++) {
        uintptr_t *known = &memory->readable[page % MEMORY_KNOWN_PAGES];
        if (*known != page && !os_is_readable(page * MEMORY_PAGE))
            return false;
        *known = page;
    }
    return true;
}

static const void *copy(void *place, size_t room, uintptr_t start, size_t size)
{
    struct iovec to = {place, size}, from = {(void *)start, size};
    return size <= room &&
                   OS_CALL(SYS_process_vm_readv, thread_id(), &to, 1, &from, 1) == (long)size
               ? place
               : NULL;
}

static const void *copy_cached(uintptr_t start, size_t size)
{
    const size_t offset = start % LINE, line = start / LINE % LINES;
    if (copies->starts[line] != start - offset)
        copies->starts[line] =
            copy(copies->lines[line], LINE, start - offset, LINE) ? start - offset : 0;
    return copies->starts[line] && offset + size <= LINE ? copies->lines[line] + offset : NULL;
}

__attribute__((noinline)) const void *memory_read_carefully(struct memory *memory, uintptr_t start,
                                                            size_t size, enum memory_use use)
{
    if (memory->care == MEMORY_PROBED)
        return probe(memory, start, size) ? (const void *)start : NULL;
    if (!copies)
        return NULL;
    if (use == MEMORY_MEMBER)
        return copy_cached(start, size);
    return use == MEMORY_LINES ? copy(copies->table, LARGEST_TABLE, start, size)
                               : copy(use == MEMORY_FILE ? copies->file : copies->function,
                                      LONGEST_TEXT, start, size);
}
