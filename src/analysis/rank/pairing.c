#include "analysis/rank/pairing.h"

#include <math.h>

#include "profile/merge.h"
#include "util/text.h"

/* Larger groups of paths are paired one by one, since aligning them takes quadratic time. */
enum { MOST_CELLS = 1 << 20 };

static bool same_role(const struct module *left, const struct module *right)
{
    return (left->main && right->main) ||
           (left->path && right->path &&
            strcmp(text_basename(left->path), text_basename(right->path)) == 0);
}

bool pairing_builds_differ(const struct profile *before, const struct profile *after)
{
    for (size_t i = 0; i < after->modules.count; i++) {
        bool had_role = false, had_file = false;
        for (size_t j = 0; j < before->modules.count; j++) {
            had_role |= same_role(&before->modules.items[j], &after->modules.items[i]);
            had_file |= merge_same_file(&before->modules.items[j], &after->modules.items[i]);
        }
        if (had_role && !had_file)
            return true;
    }
    return false;
}

struct member {
    uint32_t group, side, path;
    double value;
};

static int by_group_side_and_lines(const void *left_member, const void *right_member, void *context)
{
    const struct member *left = left_member, *right = right_member;
    const struct paths *paths = context;
    int order = COMPARE(left->group, right->group) ?: COMPARE(left->side, right->side);
    const struct path *ours = &paths->list.items[left->path];
    const struct path *theirs = &paths->list.items[right->path];
    for (size_t level = ours->depth; !order && level--;)
        order = COMPARE(paths->frames.items[ours->frames[level]].line,
                        paths->frames.items[theirs->frames[level]].line);
    return order ?: COMPARE(left->path, right->path);
}

struct members {
    const struct member *first;
    size_t count;
};

/* Pairs each of `few` with one of `many`, keeping their order. */
static void align(struct members few, struct members many, uint32_t *partners)
{
    /* saved[i][k] is the most change that pairing removes from the i-th of `few` on, once k of
     * `many` have been passed over. */
    size_t width = many.count - few.count + 1;
    if (few.count * width > MOST_CELLS)
        width = 1;
    double *saved = memory_zeroed((few.count + 1) * width, sizeof(*saved));
    for (size_t i = few.count; i--;)
        for (size_t k = width; k--;) {
            double left = few.first[i].value, right = many.first[i + k].value;
            /* The last term prefers the nearer of two larger values. */
            double gain = fmin(left, right) - fabs(left - right) * 1e-6;
            double paired = gain + saved[(i + 1) * width + k];
            saved[i * width + k] = k + 1 < width ? fmax(paired, saved[i * width + k + 1]) : paired;
        }
    for (size_t i = 0, k = 0; i < few.count; i++) {
        while (k + 1 < width && saved[i * width + k + 1] >= saved[i * width + k])
            k++;
        const struct member *one = &few.first[i], *other = &many.first[i + k];
        partners[one->side ? other->path : one->path] = one->side ? one->path : other->path;
    }
    free(saved);
}

static void pair_group(const struct member *group, size_t count, uint32_t *partners)
{
    struct members old = {group, 0};
    while (old.count < count && group[old.count].side == 0)
        old.count++;
    struct members new = {group + old.count, count - old.count};
    if (old.count <= new.count)
        align(old, new, partners);
    else
        align(new, old, partners);
}

uint32_t *pairing_match(const struct paths *paths, const struct path_weights *weights)
{
    uint32_t *partners = memory_zeroed(paths->list.count, sizeof(*partners));
    struct paths by_name = {.ignore_lines = true};
    struct frame_list frames = {0};
    VECTOR(struct member) members = {0};
    for (uint32_t path = 0; path < paths->list.count; path++) {
        partners[path] = path;
        paths_frames(paths, path, &frames);
        uint32_t group = paths_add(&by_name, frames.items, frames.count,
                                   paths->list.items[path].kind, paths->list.items[path].cut);
        for (uint32_t side = 0; side < 2; side++)
            if (weights[path].present[side])
                vector_push(&members, {group, side, path, (double)weights[path].value[side]});
    }
    vector_sort_with(&members, by_group_side_and_lines, paths);
    for (size_t start = 0, end = 0; start < members.count; start = end) {
        while (end < members.count && members.items[end].group == members.items[start].group)
            end++;
        pair_group(&members.items[start], end - start, partners);
    }
    vector_free(&members);
    vector_free(&frames);
    paths_free(&by_name);
    return partners;
}
