#include "profile/merge.h"

#include "util/map.h"

/* Drops the types that `other` lacks, and gives the index in `other` of each that is left. */
static struct error *keep_common_types(struct profile *profile, const struct profile *other,
                                       size_t *other_types)
{
    size_t kept = 0, default_type = SIZE_MAX;
    for (size_t type = 0; type < profile->types.count; type++) {
        struct sample_type wanted = profile->types.items[type];
        int found = profile_find_type(other, wanted.name);
        if (found < 0 || other->types.items[found].unit != wanted.unit)
            continue;
        for (size_t i = 0; kept != type && i < profile->samples.count; i++) {
            struct sample *sample = &profile->samples.items[i];
            sample->values[kept] = sample->values[type];
            if (sample->variances)
                sample->variances[kept] = sample->variances[type];
        }
        if (type == profile->default_type)
            default_type = kept;
        profile->types.items[kept] = wanted;
        other_types[kept++] = found;
    }
    if (!kept) {
        const struct sample_type *ours = &profile->types.items[profile->default_type];
        const struct sample_type *theirs = &other->types.items[other->default_type];
        return error_new("%s measures %s (%s) and %s measures %s (%s); they cannot be combined",
                         profile->source, ours->name, ours->unit, other->source, theirs->name,
                         theirs->unit);
    }
    profile->types.count = kept;
    profile->default_type = default_type == SIZE_MAX ? kept - 1 : default_type;
    return NULL;
}

bool merge_same_file(const struct module *left, const struct module *right)
{
    if (left->build_id || right->build_id)
        return left->build_id == right->build_id;
    return left->path == right->path && left->size == right->size && left->mtime == right->mtime;
}

static uint32_t adopt_module(struct profile *profile, const struct module *module)
{
    for (size_t i = 0; i < profile->modules.count; i++) {
        const struct module *own = &profile->modules.items[i];
        if (merge_same_file(own, module) && own->offset == module->offset &&
            own->end - own->start == module->end - module->start)
            return i;
    }
    return profile_add_module(profile, module);
}

static bool same_frames(const struct location *left, const struct location *right)
{
    if (left->frame_count != right->frame_count)
        return false;
    for (size_t i = 0; i < left->frame_count; i++)
        if (left->frames[i].function != right->frames[i].function ||
            left->frames[i].parameters != right->frames[i].parameters ||
            left->frames[i].file != right->frames[i].file ||
            left->frames[i].line != right->frames[i].line)
            return false;
    return true;
}

static uint64_t place_key(const struct location *location)
{
    return location->address ^ map_hash(location->module);
}

/* Returns the index in `profile` of each location of `other`, for the caller to free. */
static uint32_t *adopt_locations(struct profile *profile, const struct profile *other)
{
    uint32_t *modules = memory_zeroed(other->modules.count, sizeof(*modules));
    for (size_t i = 0; i < other->modules.count; i++)
        modules[i] = adopt_module(profile, &other->modules.items[i]);
    /* profile_add_location knows a location as it was added, before it was symbolized. */
    struct map by_place = {0};
    for (size_t i = 0; i < profile->locations.count; i++)
        *map_at(&by_place, place_key(&profile->locations.items[i])) = i + 1;

    uint32_t *indexes = memory_zeroed(other->locations.count, sizeof(*indexes));
    for (size_t i = 0; i < other->locations.count; i++) {
        struct location moved = other->locations.items[i];
        if (moved.module != NO_MODULE) {
            uint64_t old_start = other->modules.items[moved.module].start;
            moved.module = modules[moved.module];
            if (moved.address)
                moved.address += profile->modules.items[moved.module].start - old_start;
        }
        uint64_t found = map_get(&by_place, place_key(&moved));
        const struct location *own = found ? &profile->locations.items[found - 1] : NULL;
        indexes[i] = own && own->module == moved.module && same_frames(own, &moved)
                         ? found - 1
                         : profile_add_location(profile, moved.module, moved.address, moved.frames,
                                                moved.frame_count);
        profile->locations.items[indexes[i]].gap = moved.gap;
    }
    map_free(&by_place);
    free(modules);
    return indexes;
}

struct joiner {
    struct keyset keys;
    VECTOR(size_t) sample_of_key;
    VECTOR(uint32_t) key;
};

/* The index of the first sample seen that is like `sample`; `index` if this is the first. */
static size_t first_alike(struct joiner *joiner, const struct sample *sample, size_t index)
{
    uint64_t thread = (uintptr_t)sample->thread;
    uint32_t labels[] = {thread, thread >> 32, sample->kind, sample->cut, sample->base};
    joiner->key.count = 0;
    vector_append(&joiner->key, labels, COUNT_OF(labels));
    vector_append(&joiner->key, sample->stack, sample->depth);
    uint32_t key =
        keyset_add(&joiner->keys, joiner->key.items, joiner->key.count * sizeof(*labels));
    if (key >= joiner->sample_of_key.count)
        vector_push(&joiner->sample_of_key, index);
    return joiner->sample_of_key.items[key];
}

static void forget_origin(struct profile *profile, const struct profile *other)
{
    vector_free(&profile->snapshot.progress);
    profile->snapshot = (struct snapshot){0};
    profile->timed = false;
    profile->direction = profile->direction == other->direction ? profile->direction : 0;
    profile->has_variances &= other->has_variances;
    for (size_t i = 0; i < profile->samples.count; i++) {
        profile->samples.items[i].site = NULL;
        if (!profile->has_variances)
            profile->samples.items[i].variances = NULL;
    }
}

static struct error *merge(struct profile *profile, const struct profile *other, bool as_base)
{
    size_t other_types[PROFILE_MAX_TYPES] = {0};
    TRY(keep_common_types(profile, other, other_types));
    forget_origin(profile, other);
    profile->direction *= !as_base;
    uint32_t *locations = adopt_locations(profile, other);
    struct joiner joiner = {0};
    for (size_t i = 0; i < profile->samples.count; i++)
        first_alike(&joiner, &profile->samples.items[i], i);

    VECTOR(uint32_t) stack = {0};
    for (size_t i = 0; i < other->samples.count; i++) {
        struct sample added = other->samples.items[i];
        stack.count = 0;
        for (size_t level = 0; level < added.depth; level++)
            vector_push(&stack, locations[added.stack[level]]);
        added.stack = stack.items;
        added.base |= as_base;
        size_t index = first_alike(&joiner, &added, profile->samples.count);
        if (index == profile->samples.count) {
            struct sample *fresh = profile_add_sample(profile, added.stack, added.depth);
            fresh->thread = added.thread;
            fresh->kind = added.kind;
            fresh->cut = added.cut;
            fresh->base = added.base;
            fresh->exact = true;
        }
        struct sample *sum = &profile->samples.items[index];
        sum->exact &= added.exact;
        for (size_t type = 0; type < profile->types.count; type++) {
            sum->values[type] += (as_base ? -1 : 1) * added.values[other_types[type]];
            if (sum->variances)
                sum->variances[type] += added.variances[other_types[type]];
        }
    }
    vector_free(&stack);
    vector_free(&joiner.key);
    vector_free(&joiner.sample_of_key);
    keyset_free(&joiner.keys);
    free(locations);
    return error_context(profile_check(profile), "%s", other->source);
}

struct error *merge_add(struct profile *profile, const struct profile *other)
{
    profile->duration += other->duration;
    return merge(profile, other, false);
}

struct error *merge_subtract(struct profile *profile, const struct profile *base)
{
    if (base->time && profile->time > base->time)
        profile->duration = profile->time - base->time;
    return merge(profile, base, true);
}
