#include "codec/heap/jeprof.h"

#include "codec/heap/cpu_binary.h"
#include "codec/heap/heap.h"
#include "codec/heap/jemalloc.h"
#include "codec/trace.h"
#include "util/intern.h"
#include "util/lines.h"
#include "util/map.h"

struct names {
    VECTOR(struct cursor) list;
    struct map of_address; /* Plus 1. */
};

bool jeprof_detect(struct cursor head)
{
    struct lines lines = lines_of("", head);
    struct cursor line;
    return lines_next(&lines, &line) && cursor_take(&line, "---") &&
           cursor_equals(cursor_trim(line), "symbol");
}

/* Reads the table, and leaves `body` at the profile. */
static struct error *read_names(struct names *names, struct input *body)
{
    struct lines lines = lines_of_input(body);
    struct cursor line;
    lines_next(&lines, &line);
    bool in_table = true;
    while (in_table && lines_next(&lines, &line)) {
        uint64_t address;
        in_table = !cursor_take(&line, "---");
        if (in_table && cursor_take(&line, "0x") && cursor_hex(&line, &address)) {
            vector_push(&names->list, cursor_trim(line));
            *map_at(&names->of_address, address) = names->list.count;
        }
    }
    TRY(lines_finish(&lines));
    if (in_table)
        return lines_cut(&lines, "the table of names");
    /* "--- heap" or the like may come first. */
    do {
        body->bytes = lines.rest;
        body->lines_skipped = lines.number;
    } while (lines_next(&lines, &line) && (cursor_take(&line, "---") || cursor_take(&line, "%")));
    return NULL;
}

/* Takes the last of "outer--inlined". "operator--" is a name. */
static struct cursor take_innermost(struct cursor *names)
{
    for (size_t at = cursor_size(*names); at-- > 2;) {
        struct cursor before = {names->at, names->at + at}, name = {before.end, names->end};
        if (*name.at == '-' || !cursor_drop_suffix(&before, "--") ||
            cursor_drop_suffix(&(struct cursor){before.at, before.end}, "operator"))
            continue;
        *names = before;
        return name;
    }
    struct cursor name = *names;
    names->end = names->at;
    return name;
}

/* Namesakes are told apart as "main<000000000000116c>". */
static struct cursor without_address(struct cursor name)
{
    enum { DIGITS = 16 };
    if (cursor_size(name) <= DIGITS + strlen("<>"))
        return name;
    struct cursor mark = {name.end - DIGITS - strlen("<>"), name.end}, plain = {name.at, mark.at};
    uint64_t address;
    return cursor_take(&mark, "<0") && cursor_hex(&mark, &address) && cursor_equals(mark, ">")
               ? plain
               : name;
}

static void name_locations(const struct names *names, struct profile *profile)
{
    struct frame_list frames = {0};
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = &profile->locations.items[i];
        /* The table has a caller's address minus 1, as the location does, but a leaf's as it is. */
        uint64_t found = map_get(&names->of_address, location->address)
                             ?: map_get(&names->of_address, location->address + 1);
        if (!found || !names->list.items)
            continue;
        const char *module = profile_module_path(profile, location);
        frames.count = 0;
        for (struct cursor rest = names->list.items[found - 1]; !cursor_done(rest);) {
            struct cursor name = without_address(take_innermost(&rest));
            struct frame frame = trace_named_frame(intern_cursor(name), module);
            frame.inlined = !cursor_done(rest);
            /* For what it could not name, jeprof writes "??" or the address. */
            struct cursor digits = name;
            uint64_t address;
            if (!cursor_equals(name, "??") &&
                !(cursor_hex(&digits, &address) && address - location->address <= 1))
                vector_push(&frames, frame);
        }
        if (frames.count) {
            frames.items[frames.count - 1].inlined = false;
            profile_set_frames(profile, i, frames.items, frames.count);
        }
    }
    vector_free(&frames);
}

static struct error *read_body(const struct input *body, struct profile *profile)
{
    if (jemalloc_detect(body->bytes))
        return jemalloc_read_named(body, profile);
    if (heap_detect(body->bytes))
        return heap_read_named(body, profile);
    if (cpu_binary_detect(body->bytes))
        return cpu_binary_read_named(body, profile);
    return error_new(
        "%s:%zu: the file is cut, or no heap or CPU profile follows the table of names", body->name,
        body->lines_skipped + 1);
}

struct error *jeprof_read(const struct input *input, struct profile *profile)
{
    struct names names = {0};
    struct input body = *input;
    struct error *error = read_names(&names, &body) ?: read_body(&body, profile);
    if (!error)
        name_locations(&names, profile);
    vector_free(&names.list);
    map_free(&names.of_address);
    return error;
}
