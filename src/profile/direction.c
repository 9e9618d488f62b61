#include "profile/direction.h"

#include "profile/merge.h"
#include "profile/paths.h"

static bool has_two_builds(const struct profile *profile)
{
    const struct module *first = NULL;
    for (size_t i = 0; i < profile->modules.count; i++) {
        const struct module *module = &profile->modules.items[i];
        if (module->main && first && !merge_same_file(first, module))
            return true;
        first = module->main ? module : first;
    }
    return false;
}

/* Adds each sample's values to the first on its path, and keeps only those. */
static void sum_by_path(struct profile *profile)
{
    /* Lines move between builds. */
    struct paths paths = {.ignore_lines = has_two_builds(profile)};
    uint32_t *path_of_sample = paths_add_profile(&paths, profile);
    struct sample *samples = profile->samples.items;
    size_t count = 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        if (path_of_sample[i] == count) {
            samples[count++] = samples[i];
            continue;
        }
        struct sample *sum = &samples[path_of_sample[i]];
        sum->thread = sum->thread == samples[i].thread ? sum->thread : NULL;
        for (size_t type = 0; type < profile->types.count; type++)
            sum->values[type] += samples[i].values[type];
    }
    profile->samples.count = count;
    free(path_of_sample);
    paths_free(&paths);
}

void direction_keep(struct profile *profile, size_t type, enum direction direction)
{
    if (direction == BOTH_WAYS)
        return;
    sum_by_path(profile);
    profile->direction = profile->direction ?: direction;
    profile->timed = profile->has_variances = false;
    size_t kept = 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample sample = profile->samples.items[i];
        sample.base = false;
        sample.variances = NULL;
        for (int64_t *value = sample.values; value < sample.values + profile->types.count; value++)
            *value = *value * direction > 0 ? *value * direction : 0;
        if (sample.values[type])
            profile->samples.items[kept++] = sample;
    }
    profile->samples.count = kept;
}

const char *direction_name_of(const struct profile *profile)
{
    if (profile->direction)
        return profile->direction == GROWTH ? "growth" : "shrinkage";
    for (size_t i = 0; i < profile->samples.count; i++)
        if (profile->samples.items[i].base)
            return "both";
    return NULL;
}

enum direction direction_named(const char *name)
{
    return strcmp(name ?: "", "growth") == 0      ? GROWTH
           : strcmp(name ?: "", "shrinkage") == 0 ? SHRINKAGE
                                                  : BOTH_WAYS;
}
