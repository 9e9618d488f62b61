#include "profile/profile.h"

#include <inttypes.h>
#include <math.h>

#include "util/intern.h"
#include "util/map.h"
#include "util/text.h"

const char *const profile_kind_names[KIND_COUNT] = {"malloc", "mmap", "pool", "thread"};
const char *const profile_root_names[ROOT_COUNT] = {"", "global", "thread_local", "stack",
                                                    "mapping"};
const char *const lead_kind_names[LEAD_KINDS] = {"owner_freed", "overwritten", "others_freed",
                                                 "count_raised"};
const char *const content_kind_names[CONTENT_KINDS] = {"text", "pointed_text", "number"};
const char *const profile_cut_names[CUT_COUNT] = {"none", "depth", "table", "unwind", "unsampled"};

void profile_free(struct profile *profile)
{
    vector_free(&profile->types);
    vector_free(&profile->snapshot.progress);
    vector_free(&profile->modules);
    vector_free(&profile->locations);
    vector_free(&profile->samples);
    keyset_free(&profile->location_keys);
    arena_free(&profile->arena);
    *profile = (struct profile){0};
}

void profile_add_type(struct profile *profile, const char *name, const char *unit)
{
    vector_push(&profile->types, {intern(name), intern(unit)});
}

void profile_add_heap_types(struct profile *profile)
{
    profile_add_type(profile, "alloc_objects", "count");
    profile_add_type(profile, "alloc_space", "bytes");
    profile_add_type(profile, "inuse_objects", "count");
    profile_add_type(profile, "inuse_space", "bytes");
    profile->default_type = HEAP_INUSE_SPACE;
    profile->period_type = (struct sample_type){intern("space"), intern("bytes")};
}

int profile_find_type(const struct profile *profile, const char *name)
{
    for (size_t i = 0; i < profile->types.count; i++)
        if (strcmp(profile->types.items[i].name, name) == 0)
            return (int)i;
    return -1;
}

struct error *profile_choose_type(const struct profile *profile, const char *name, size_t *type)
{
    int found = name ? profile_find_type(profile, name) : (int)profile->default_type;
    *type = found < 0 ? 0 : found;
    if (found >= 0)
        return NULL;
    if (profile->snapshot.version && (!strcmp(name, "lost_space") || !strcmp(name, "lost_objects")))
        return error_new("%s holds no scan for lost blocks, so it has no '%s'; take a later "
                         "snapshot of 'heapsamp run', or one from 'heapsamp dump --reach'",
                         profile->source, name);
    const char *known = "";
    for (size_t i = 0; i < profile->types.count; i++)
        known = intern_format("%s%s%s", known, i ? ", " : "", profile->types.items[i].name);
    return error_new("%s has no sample type '%s'; it has %s", profile->source, name, known);
}

uint32_t profile_add_module(struct profile *profile, const struct module *module)
{
    vector_push(&profile->modules, *module);
    return profile->modules.count - 1;
}

uint32_t profile_add_location(struct profile *profile, uint32_t module, uint64_t address,
                              const struct frame *frames, size_t count)
{
    enum { HEAD_WORDS = 2, FRAME_WORDS = 5, USUAL_FRAMES = 8 };
    uint64_t usual[HEAD_WORDS + FRAME_WORDS * USUAL_FRAMES], *key = usual;
    if (count > USUAL_FRAMES)
        key = memory_zeroed(HEAD_WORDS + FRAME_WORDS * count, sizeof(*key));
    size_t words = 0;
    key[words++] = module;
    key[words++] = address;
    for (const struct frame *frame = frames; count && frame < frames + count; frame++) {
        key[words++] = (uintptr_t)frame->function;
        key[words++] = (uintptr_t)frame->symbol;
        key[words++] = (uintptr_t)frame->file;
        key[words++] = (uintptr_t)frame->module;
        key[words++] = (uint64_t)frame->line << 16 | frame->language << 2 | frame->inlined << 1 |
                       frame->unresolved;
    }
    uint32_t index = keyset_add(&profile->location_keys, key, words * sizeof(*key));
    if (key != usual)
        free(key);
    if (index == profile->locations.count) {
        vector_push(&profile->locations, {.address = address, .module = module});
        profile_set_frames(profile, index, frames, count);
    }
    return index;
}

void profile_set_frames(struct profile *profile, uint32_t location, const struct frame *frames,
                        size_t count)
{
    struct location *named = &profile->locations.items[location];
    named->frames = count ? arena_copy(&profile->arena, frames, count * sizeof(*frames)) : NULL;
    named->frame_count = count;
}

void profile_set_stack(struct profile *profile, struct sample *sample, const uint32_t *stack,
                       size_t depth)
{
    sample->stack = arena_copy(&profile->arena, stack, depth * sizeof(*stack));
    sample->depth = depth;
}

struct sample *profile_add_sample(struct profile *profile, const uint32_t *stack, size_t depth)
{
    struct sample *sample = vector_extend(&profile->samples, 1);
    profile_set_stack(profile, sample, stack, depth);
    sample->values = arena_allocate(&profile->arena, profile->types.count * sizeof(int64_t));
    if (profile->has_variances)
        sample->variances = arena_allocate(&profile->arena, profile->types.count * sizeof(double));
    return sample;
}

uint64_t profile_location_offset(const struct profile *profile, const struct location *location,
                                 const char **path)
{
    const struct module *module =
        location->module == NO_MODULE ? NULL : &profile->modules.items[location->module];
    *path = module ? module->path : NULL;
    if (!module || !module->path)
        return location->address;
    return location->address - (module->has_bias ? module->bias : module->start - module->offset);
}

static struct frame unresolved_frame(const struct profile *profile, const struct location *location)
{
    struct frame frame = {.unresolved = true, .gap = location->gap};
    uint64_t offset = profile_location_offset(profile, location, &frame.module);
    frame.function = frame.module
                         ? intern_format("%s+0x%" PRIx64, text_basename(frame.module), offset)
                     : offset ? intern_format("0x%" PRIx64, offset)
                              : intern("[unknown]");
    return frame;
}

void profile_location_frames(const struct profile *profile, uint32_t location,
                             struct frame_list *frames)
{
    const struct location *place = &profile->locations.items[location];
    if (place->frame_count)
        vector_append(frames, place->frames, place->frame_count);
    else
        vector_push(frames, unresolved_frame(profile, place));
}

void profile_sample_frames(const struct profile *profile, const struct sample *sample,
                           struct frame_list *frames)
{
    for (size_t i = 0; i < sample->depth; i++)
        profile_location_frames(profile, sample->stack[i], frames);
}

int64_t profile_total(const struct profile *profile, size_t type)
{
    int64_t total = 0;
    for (size_t i = 0; i < profile->samples.count; i++)
        total += profile->samples.items[i].values[type];
    return total;
}

uint64_t profile_count_inlined(const struct profile *profile, uint64_t *deepest)
{
    const struct location *locations = profile->locations.items;
    bool has_any = false;
    for (size_t i = 0; i < profile->locations.count; i++)
        has_any |= locations[i].frame_count > 1;
    uint64_t count = *deepest = 0;
    for (size_t i = 0; has_any && i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        uint64_t frames = 0;
        for (size_t level = 0; level < sample->depth; level++)
            frames += locations[sample->stack[level]].frame_count ?: 1;
        count += frames - sample->depth;
        *deepest = frames > *deepest ? frames : *deepest;
    }
    return count;
}

struct error *profile_check(const struct profile *profile)
{
    if (!profile->types.count || profile->types.count > PROFILE_MAX_TYPES)
        return error_new("the profile has %zu sample types; 1 to %d are allowed",
                         profile->types.count, PROFILE_MAX_TYPES);
    double magnitudes[PROFILE_MAX_TYPES] = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        if (sample->depth > PROFILE_MAX_DEPTH)
            return error_new("a stack is over the limit of %d frames", PROFILE_MAX_DEPTH);
        for (size_t type = 0; type < profile->types.count; type++) {
            magnitudes[type] += fabs((double)sample->values[type]);
            if (magnitudes[type] > 0x1p61)
                return error_new("the %s values add up to more than the limit of 2^61",
                                 profile->types.items[type].name);
        }
    }
    return NULL;
}

/* The marks are right once every frame has been seen twice. */
static void mark_overloads(struct map *parameters_of_function, struct frame *frames, size_t count)
{
    const uint64_t several = UINT64_MAX;
    for (struct frame *frame = frames; count && frame < frames + count; frame++) {
        if (!frame->parameters)
            continue;
        uint64_t *seen = map_at(parameters_of_function, (uintptr_t)frame->function);
        *seen = !*seen || *seen == (uintptr_t)frame->parameters ? (uintptr_t)frame->parameters
                                                                : several;
        frame->overloaded = *seen == several;
    }
}

void profile_mark_overloads(struct profile *profile)
{
    struct map parameters_of_function = {0};
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < profile->locations.count; i++) {
            const struct location *location = &profile->locations.items[i];
            mark_overloads(&parameters_of_function, (struct frame *)location->frames,
                           location->frame_count);
        }
    map_free(&parameters_of_function);
}

void frames_mark_overloads(struct frame_list *frames)
{
    struct map parameters_of_function = {0};
    for (int pass = 0; pass < 2; pass++)
        mark_overloads(&parameters_of_function, frames->items, frames->count);
    map_free(&parameters_of_function);
}

const char *frame_distinct_name(const struct frame *frame)
{
    return frame->overloaded ? intern_format("%s%s", frame->function, frame->parameters)
                             : frame->function;
}
