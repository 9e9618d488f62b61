#include "symbol/jit_map.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "profile/script_name.h"
#include "util/intern.h"
#include "util/lines.h"
#include "util/text.h"

void jit_map_parse(struct jit_map *map, struct input input)
{
    jit_map_free(map);
    map->input = input;
    struct lines lines = lines_of(input.name, input.bytes);
    /* The runtime may be in the middle of writing the last line. */
    for (struct cursor line; lines_next(&lines, &line) && !lines.unterminated;) {
        struct cursor first = cursor_word(&line), second = cursor_word(&line);
        uint64_t start, size;
        cursor_skip_blanks(&line);
        if (cursor_hex(&first, &start) && cursor_hex(&second, &size) && !cursor_done(line))
            ranges_add(&map->ranges, start, start + size, line.at - input.bytes.at);
    }
    ranges_sort(&map->ranges);
}

static struct frame frame_of(const struct jit_map *map, size_t place)
{
    struct cursor rest = {map->input.bytes.at + place, map->input.bytes.end};
    struct cursor line = cursor_until(&rest, '\n'), name = cursor_until(&line, '\r');
    struct frame frame = {.function = intern_bytes(name.at, cursor_size(cursor_trim(name)))};
    script_name_split(&frame, false);
    return frame;
}

/* Memory for code is reused, and the map does not say when. The latest line wins. */
static struct frame frame_at(struct jit_map *map, uint64_t address)
{
    size_t earliest = SIZE_MAX, latest = 0;
    for (const struct range *range = NULL; (range = ranges_find(&map->ranges, address, range));) {
        earliest = range->value < earliest ? range->value : earliest;
        latest = range->value > latest ? range->value : latest;
    }
    if (!latest)
        return (struct frame){0};
    struct frame frame = frame_of(map, latest), first = frame_of(map, earliest);
    if (first.function != frame.function && !map->warned) {
        map->warned = true;
        error_warn("%s: the runtime reused memory for code, so a frame may bear a later name, as "
                   "%s for %s",
                   map->input.name, frame.function, first.function);
    }
    return frame;
}

void jit_map_name(struct jit_map *map, struct profile *profile)
{
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = &profile->locations.items[i];
        if (!location->address || (location->frame_count && !location->frames->unresolved))
            continue;
        struct frame frame = frame_at(map, location->address);
        if (location->module != NO_MODULE)
            frame.module = profile->modules.items[location->module].path;
        if (frame.function)
            profile_set_frames(profile, i, &frame, 1);
    }
}

static bool is_file(const char *path, struct stat *status)
{
    return stat(path, status) == 0 && S_ISREG(status->st_mode);
}

static const char *find_file(const struct jit_map *map, const struct profile *profile,
                             struct stat *status)
{
    if (map->chosen)
        return stat(map->chosen, status) == 0 ? map->chosen : NULL;
    if (profile->snapshot.pid <= 0)
        return NULL;
    const char *source = profile->source ?: "";
    const char *folders[] = {intern_folder(source), "/tmp/"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const char *path =
            intern_format("%sperf-%" PRId64 ".map", folders[i], profile->snapshot.pid);
        if (is_file(path, status))
            return path;
    }
    return NULL;
}

void jit_map_apply(struct jit_map *map, struct profile *profile)
{
    struct stat status;
    const char *path = find_file(map, profile, &status);
    if (!path)
        return;
    bool changed =
        S_ISREG(status.st_mode) && (status.st_size != map->size || status.st_mtime != map->mtime);
    if (path != map->path || changed) {
        struct input input;
        struct error *error = input_read(path, NULL, &input);
        if (error)
            error_warn("%s, so compiled code has no names", error_message(error));
        error_free(error);
        jit_map_parse(map, input);
        map->path = path;
        map->size = status.st_size;
        map->mtime = status.st_mtime;
    }
    jit_map_name(map, profile);
}

void jit_map_free(struct jit_map *map)
{
    input_free(&map->input);
    ranges_free(&map->ranges);
    *map = (struct jit_map){.chosen = map->chosen, .warned = map->warned};
}
