#include "codec/maps.h"

#include "util/intern.h"
#include "util/text.h"

bool maps_is_heading(struct cursor line)
{
    return cursor_equals(line, "MAPPED_LIBRARIES:") || cursor_equals(line, "--- Memory map: ---");
}

void maps_read_line(struct cursor line, struct profile *profile)
{
    struct module module = {0};
    cursor_skip_blanks(&line);
    if (!cursor_hex(&line, &module.start) || !cursor_take_byte(&line, '-') ||
        !cursor_hex(&line, &module.end))
        return;
    struct cursor permissions = cursor_word(&line), offset = cursor_word(&line);
    if (cursor_size(permissions) != 4 || permissions.at[2] != 'x' ||
        !cursor_hex(&offset, &module.offset))
        return;
    cursor_word(&line); /* The device. */
    cursor_word(&line); /* The inode. */
    cursor_skip_blanks(&line);
    if (cursor_done(line))
        return;
    module.path = intern_bytes(line.at, cursor_size(line));
    profile_add_module(profile, &module);
}

static void mark_program(struct profile *profile)
{
    struct module *first = NULL;
    for (size_t i = 0; i < profile->modules.count; i++) {
        struct module *module = &profile->modules.items[i];
        if (module->main)
            return;
        const char *name = module->path ? text_basename(module->path) : "[";
        if (!first && *name != '[' && !text_ends_with(name, ".so") && !strstr(name, ".so."))
            first = module;
    }
    if (first)
        first->main = true;
}

struct range {
    uint64_t start, end;
    uint32_t module;
};

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const struct range *)left)->start, ((const struct range *)right)->start);
}

static int holds(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct range *range = item;
    return address < range->start ? -1 : address >= range->end;
}

void maps_assign(struct profile *profile)
{
    mark_program(profile);
    VECTOR(struct range) ranges = {0};
    for (size_t i = 0; i < profile->modules.count; i++) {
        const struct module *module = &profile->modules.items[i];
        if (!module->unloaded && module->start < module->end)
            vector_push(&ranges, {module->start, module->end, i});
    }
    vector_sort(&ranges, by_start);
    for (size_t i = 0; ranges.count && i < profile->locations.count; i++) {
        struct location *location = &profile->locations.items[i];
        if (location->module != NO_MODULE || !location->address)
            continue;
        const struct range *range =
            bsearch(&location->address, ranges.items, ranges.count, sizeof(*range), holds);
        if (range)
            location->module = range->module;
    }
    vector_free(&ranges);
}
