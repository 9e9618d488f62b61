#include "codec/trace/folded.h"

#include <inttypes.h>

#include "profile/paths.h"
#include "util/intern.h"
#include "util/text.h"

/* The format has no escape for its separator, which Rust's array types contain. */
static const char *folded_name(const char *function)
{
    const char *name = text_printable(function);
    if (!strchr(name, ';'))
        return name;
    char *copy = memory_copy(name, strlen(name));
    for (char *at = copy; (at = strchr(at, ';'));)
        *at = ':';
    name = intern(copy);
    free(copy);
    return name;
}

struct line {
    const struct path *path;
    int64_t value;
};

static int by_names_from_root(const void *left_line, const void *right_line, void *context)
{
    const char **names = context;
    const struct path *left = ((const struct line *)left_line)->path;
    const struct path *right = ((const struct line *)right_line)->path;
    for (size_t i = 1; i <= left->depth && i <= right->depth; i++) {
        uint32_t ours = left->frames[left->depth - i], theirs = right->frames[right->depth - i];
        int order = ours == theirs ? 0 : strcmp(names[ours], names[theirs]);
        if (order)
            return order;
    }
    return COMPARE(left->depth, right->depth);
}

static void write_line(const struct line *line, const char **names, FILE *stream)
{
    for (size_t i = line->path->depth; i--;) {
        fputs_unlocked(names[line->path->frames[i]], stream);
        fputc_unlocked(i ? ';' : ' ', stream);
    }
    fprintf(stream, "%" PRId64 "\n", line->value);
}

struct error *folded_write(const struct profile *profile, size_t type, FILE *stream)
{
    struct paths paths = {0};
    uint32_t *path_of_sample = paths_add_profile(&paths, profile);
    size_t count = paths.list.count;
    struct line *lines = memory_zeroed(count, sizeof(*lines));
    for (size_t i = 0; i < count; i++)
        lines[i].path = &paths.list.items[i];
    for (size_t i = 0; i < profile->samples.count; i++)
        lines[path_of_sample[i]].value += profile->samples.items[i].values[type];
    frames_mark_overloads(&paths.frames);
    const char **names = memory_zeroed(paths.frames.count, sizeof(*names));
    for (size_t i = 0; i < paths.frames.count; i++)
        names[i] = folded_name(frame_distinct_name(&paths.frames.items[i]));

    qsort_r(lines, count, sizeof(*lines), by_names_from_root, names);
    for (size_t i = 0; i < count; i++) {
        /* Paths that differ only in lines, kind or cut read the same here. */
        if (i + 1 < count && by_names_from_root(&lines[i], &lines[i + 1], names) == 0)
            lines[i + 1].value += lines[i].value;
        else if (lines[i].value)
            write_line(&lines[i], names, stream);
    }
    free(names);
    free(lines);
    free(path_of_sample);
    paths_free(&paths);
    return NULL;
}
