#include "codec/maps.h"

#include <limits.h>

#include "util/intern.h"
#include "util/ranges.h"
#include "util/text.h"

bool maps_is_heading(struct cursor line)
{
    return cursor_equals(line, "MAPPED_LIBRARIES:") || cursor_equals(line, "--- Memory map: ---");
}

struct reader {
    struct profile *profile;
    struct variable {
        struct cursor name, value;
    } variables[8];
    size_t variable_count;
    uint64_t highest;
    bool has_data, has_stack;
};

/* After "build=/srv", "$build/app" is "/srv/app". */
static void read_variable(struct reader *reader, struct cursor line)
{
    struct cursor name = cursor_trim(cursor_until(&line, '='));
    if (!cursor_done(line) && cursor_size(line) < PATH_MAX &&
        reader->variable_count < COUNT_OF(reader->variables))
        reader->variables[reader->variable_count++] = (struct variable){name, cursor_trim(line)};
}

static const char *expand_path(const struct reader *reader, struct cursor path)
{
    cursor_drop_suffix(&path, " (deleted)");
    struct cursor rest = path;
    if (cursor_take_byte(&rest, '$'))
        for (size_t i = reader->variable_count; i--;) {
            struct cursor name = reader->variables[i].name, value = reader->variables[i].value;
            size_t size = cursor_size(name);
            if (size <= cursor_size(rest) && memcmp(name.at, rest.at, size) == 0)
                return intern_format("%.*s%.*s", (int)cursor_size(value), value.at,
                                     (int)(cursor_size(rest) - size), rest.at + size);
        }
    return intern_cursor(path);
}

static const char *build_id_of(struct cursor word)
{
    char digits[128];
    size_t size = cursor_size(word);
    if (size < 8 || size > sizeof(digits))
        return NULL;
    for (size_t i = 0; i < size; i++) {
        int digit = cursor_hex_digit(word.at[i]);
        if (digit < 0)
            return NULL;
        digits[i] = "0123456789abcdef"[digit];
    }
    return intern_bytes(digits, size);
}

/* Leaves the path of "path (@offset) buildid", where the last two are optional. */
static void take_short_details(struct cursor *line, struct module *module)
{
    struct cursor rest = *line;
    module->build_id = build_id_of(cursor_last_word(&rest));
    if (module->build_id && !cursor_done(cursor_trim(rest)))
        *line = rest;
    else
        module->build_id = NULL;
    rest = *line;
    struct cursor offset = cursor_last_word(&rest);
    if (cursor_take(&offset, "(@") && cursor_hex(&offset, &module->offset))
        *line = rest;
}

/* Leaves the path of "r-xp offset device inode path". False if it is not executable. */
static bool take_kernel_details(struct cursor *line, struct module *module)
{
    struct cursor permissions = cursor_word(line), offset = cursor_word(line);
    cursor_word(line);
    cursor_word(line);
    return cursor_size(permissions) == 4 && permissions.at[2] == 'x' &&
           cursor_hex(&offset, &module->offset);
}

static void read_line(struct reader *reader, struct cursor line)
{
    struct module module = {0};
    struct cursor rest = cursor_trim(line);
    if (!cursor_hex(&rest, &module.start) || !cursor_take_byte(&rest, '-') ||
        !cursor_hex(&rest, &module.end)) {
        read_variable(reader, line);
        return;
    }
    bool is_code = true;
    if (cursor_take_byte(&rest, ':'))
        take_short_details(&rest, &module);
    else
        is_code = take_kernel_details(&rest, &module);
    rest = cursor_trim(rest);
    reader->highest = module.end > reader->highest ? module.end : reader->highest;
    reader->has_data |= !is_code;
    reader->has_stack |= cursor_equals(rest, "[stack]");
    if (!is_code || cursor_done(rest))
        return;
    /* A short line may come first to give the build ID of a mapping that follows. */
    const struct profile *profile = reader->profile;
    if (profile->modules.count && profile->modules.items->start == module.start)
        return;
    module.path = expand_path(reader, rest);
    profile_add_module(reader->profile, &module);
}

/* A copy of /proc/PID/maps goes up as far as the stack. */
static bool lacks_its_end(const struct reader *reader)
{
    if (!reader->has_data || reader->has_stack)
        return false;
    for (size_t i = 0; i < reader->profile->locations.count; i++)
        if (reader->profile->locations.items[i].address >= reader->highest)
            return true;
    return false;
}

/* For a last line without its newline. A path may be cut unseen, so that gets a warning. */
static bool looks_whole(const struct lines *lines, struct cursor line)
{
    if (line.end[-1] == ']')
        return true;
    struct cursor range = cursor_word(&line);
    for (int field = 0; field < 3; field++)
        cursor_word(&line);
    struct cursor inode = cursor_word(&line), path = cursor_trim(line);
    if (range.end[-1] == ':' || cursor_done(inode) || cursor_take_byte(&path, '['))
        return false;
    lines_warn_if_unterminated(lines);
    return true;
}

struct error *maps_read(struct lines *lines, struct profile *profile)
{
    struct reader reader = {.profile = profile};
    bool cut = false;
    for (struct cursor line; lines_next(lines, &line);) {
        cut = lines->unterminated && !looks_whole(lines, line);
        if (*line.at != '#')
            read_line(&reader, line);
    }
    TRY(lines_finish(lines));
    if (cut || lacks_its_end(&reader))
        return lines_cut(lines, "the memory map");
    maps_assign(profile);
    return NULL;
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

void maps_assign(struct profile *profile)
{
    mark_program(profile);
    struct ranges ranges = {0};
    for (size_t i = 0; i < profile->modules.count; i++) {
        const struct module *module = &profile->modules.items[i];
        if (!module->unloaded)
            ranges_add(&ranges, module->start, module->end, i);
    }
    ranges_sort(&ranges);
    for (size_t i = 0; i < profile->locations.count; i++) {
        struct location *location = &profile->locations.items[i];
        if (location->module != NO_MODULE || !location->address)
            continue;
        const struct range *range = ranges_find(&ranges, location->address, NULL);
        if (range)
            location->module = range->value;
    }
    ranges_free(&ranges);
}
