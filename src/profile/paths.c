#include "profile/paths.h"

#include "util/intern.h"
#include "util/vector.h"

/* A path's key: a word for its kind and cut, then its frames. */
NAMED_VECTOR(words, uint32_t);

uint32_t paths_add_frame(struct paths *paths, const struct frame *frame)
{
    uint64_t key[] = {(uintptr_t)frame->function, (uintptr_t)frame->file,
                      (uint64_t)frame->line << 1 | name_gap_is_folded(frame->gap),
                      (uintptr_t)frame->parameters};
    uint32_t index =
        keyset_add(&paths->frame_keys, key, paths->ignore_lines ? sizeof(*key) : sizeof(key));
    if (index == paths->frames.count)
        vector_push(&paths->frames, *frame);
    return index;
}

static void push_frames(struct paths *paths, const struct frame *frames, size_t count,
                        struct words *words)
{
    for (size_t i = 0; i < count; i++)
        vector_push(words, paths_add_frame(paths, &frames[i]));
}

/* Making up a name is slow, and a stripped program needs the same ones in every snapshot. */
static void push_location(struct paths *paths, const struct profile *profile, uint32_t index,
                          struct frame_list *frames, struct words *words)
{
    const struct location *location = &profile->locations.items[index];
    const char *module = NULL;
    uint64_t *unnamed =
        location->frame_count || name_gap_is_folded(location->gap)
            ? NULL
            : map_at(&paths->unnamed, profile_location_offset(profile, location, &module));
    if (unnamed && *unnamed && paths->frames.items[*unnamed - 1].module == module) {
        vector_push(words, *unnamed - 1);
        return;
    }
    frames->count = 0;
    profile_location_frames(profile, index, frames);
    push_frames(paths, frames->items, frames->count, words);
    if (unnamed && words->count)
        *unnamed = words->items[words->count - 1] + 1;
}

static void start_key(struct words *key, enum sample_kind kind, enum sample_cut cut)
{
    key->count = 0;
    vector_push(key, kind * CUT_COUNT + cut);
}

static uint32_t add_key(struct paths *paths, struct words *key)
{
    if (key->count == 1)
        push_frames(paths, &(struct frame){.function = intern("[unknown]"), .unresolved = true}, 1,
                    key);
    uint32_t index = keyset_add(&paths->path_keys, key->items, key->count * sizeof(*key->items));
    if (index == paths->list.count) {
        const uint32_t *kept = paths->path_keys.keys.items[index].bytes;
        vector_push(&paths->list, {kept + 1, key->count - 1, *kept / CUT_COUNT, *kept % CUT_COUNT});
    }
    return index;
}

uint32_t paths_add(struct paths *paths, const struct frame *frames, size_t depth,
                   enum sample_kind kind, enum sample_cut cut)
{
    struct words key = {0};
    start_key(&key, kind, cut);
    push_frames(paths, frames, depth, &key);
    uint32_t index = add_key(paths, &key);
    vector_free(&key);
    return index;
}

static uint32_t add_known(struct paths *paths, const struct sample *sample, struct words *key)
{
    const struct path *path = &paths->list.items[sample->known_path - 1];
    if (path->kind == sample->kind && path->cut == sample->cut)
        return sample->known_path - 1;
    start_key(key, sample->kind, sample->cut);
    vector_append(key, path->frames, path->depth);
    return add_key(paths, key);
}

uint32_t *paths_add_profile(struct paths *paths, const struct profile *profile)
{
    /* Each location is looked up once, when a sample first uses it. */
    struct span {
        uint32_t first, count;
    } *spans = memory_zeroed(profile->locations.count, sizeof(*spans));
    struct words known = {0}, key = {0};
    struct frame_list frames = {0};
    uint32_t *indexes = memory_zeroed(profile->samples.count, sizeof(*indexes));
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        if (sample->known_path) {
            indexes[i] = add_known(paths, sample, &key);
            continue;
        }
        start_key(&key, sample->kind, sample->cut);
        for (size_t level = 0; level < sample->depth; level++) {
            struct span *span = &spans[sample->stack[level]];
            if (!span->count) {
                span->first = known.count;
                push_location(paths, profile, sample->stack[level], &frames, &known);
                span->count = known.count - span->first;
            }
            for (size_t j = span->first; j < known.count && j < span->first + span->count; j++)
                vector_push(&key, known.items[j]);
        }
        indexes[i] = add_key(paths, &key);
    }
    free(spans);
    vector_free(&known);
    vector_free(&key);
    vector_free(&frames);
    return indexes;
}

void paths_frames(const struct paths *paths, uint32_t path, struct frame_list *frames)
{
    const struct path *chosen = &paths->list.items[path];
    frames->count = 0;
    for (size_t i = 0; i < chosen->depth; i++)
        vector_push(frames, paths->frames.items[chosen->frames[i]]);
}

void paths_free(struct paths *paths)
{
    vector_free(&paths->list);
    vector_free(&paths->frames);
    keyset_free(&paths->frame_keys);
    keyset_free(&paths->path_keys);
    map_free(&paths->unnamed);
}
