#include "target/peek.h"

bool peek_start(struct peek *peek, struct target *target)
{
    *peek = (struct peek){target, scratch_get(target->scratch, PEEK_PAGES * sizeof *peek->pages),
                          scratch_get(target->scratch, (size_t)PEEK_PAGES * PEEK_PAGE)};
    return peek->pages && peek->copies;
}

void peek_forget(struct peek *peek)
{
    memset(peek->pages, 0, PEEK_PAGES * sizeof *peek->pages);
}

/* Reading a device's memory may have effects. Constants lie in private mappings of files. */
static bool is_safe_to_read(const struct target_mapping *mapping)
{
    return mapping && (mapping->may_hold_pointers || (mapping->inode && !mapping->is_shared &&
                                                      strncmp(mapping->path, "/dev/", 5) != 0));
}

void peek_load(struct peek *peek, struct peek_page *page, uintptr_t address)
{
    static const uint8_t ZEROS[PEEK_PAGE];
    struct target *target = peek->target;
    const uintptr_t start = address & -(uintptr_t)PEEK_PAGE;
    page->last = start + PEEK_PAGE - 1;
    if (target->view && (page->bytes = target->view(target, start, PEEK_PAGE)))
        return;
    uint8_t *copy = peek->copies + (page - peek->pages) * PEEK_PAGE;
    const size_t size = is_safe_to_read(target_mapping_at(target, start))
                            ? target->methods->read(target, start, copy, PEEK_PAGE)
                            : 0;
    if (size)
        memset(copy + size, 0, PEEK_PAGE - size);
    page->bytes = size ? copy : ZEROS;
}

void peek_copy(struct peek *peek, uintptr_t address, void *buffer, size_t size)
{
    for (size_t done = 0, step; done < size; done += step) {
        step = PEEK_PAGE - (address + done) % PEEK_PAGE;
        step = step < size - done ? step : size - done;
        memcpy((char *)buffer + done, peek_at(peek, address + done), step);
    }
}

bool peek_name(struct peek *peek, uintptr_t address, char *name, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        name[i] = (char)*peek_at(peek, address + i);
        if (name[i] < ' ' || name[i] > '~')
            return i && !name[i];
    }
    return false;
}
