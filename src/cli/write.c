#include "cli/write.h"

#include "cli/shared_flags.h"
#include "profile/direction.h"
#include "util/progress.h"
#include "util/readable.h"
#include "view/text/name_notes.h"

static enum direction direction;

static struct error *choose_direction(const char *word)
{
    direction = direction_named(word);
    return direction ? NULL : error_new("'%s' is neither growth nor shrinkage", word);
}

const struct flag write_flags[] = {
    {"only", 0, "WAY",
     "Write only the growth or the shrinkage of a difference, as positive values. Most viewers "
     "need this.",
     .parse = choose_direction},
    {0},
};

bool write_is_one_way(void)
{
    return direction != BOTH_WAYS;
}

struct error *write_choose_format(const char *name, const char *path, const struct codec **codec)
{
    TRY(codec_choose_writer(name, path, codec));
    shared.loader.filter.for_cpuprofile = strcmp((*codec)->name, "cpuprofile") == 0;
    return NULL;
}

/* A .cpuprofile shows time. For a recording of an event such as cycles or page faults, the count of
 * samples stands for time better than the event's own count does. */
static const char *default_type(const struct profile *profile)
{
    bool counts_one_event = profile->timed && profile->types.count == 2 &&
                            !readable_unit_seconds(profile->types.items[1].unit);
    return shared.loader.filter.for_cpuprofile && counts_one_event ? profile->types.items[0].name
                                                                   : NULL;
}

struct error *write_profile(const struct codec *codec, struct profile *profile,
                            const char *type_name, const char *path)
{
    size_t type;
    TRY(profile_choose_type(profile, type_name ?: default_type(profile), &type));
    direction_keep(profile, type, direction);
    name_notes_add_profile(profile);
    /* Standard output may be the same terminal, or a pager on it. */
    if (strcmp(path, "-") == 0)
        return codec_write_file(codec, profile, type, path);
    progress_begin("writing %s", path);
    struct error *error = codec_write_file(codec, profile, type, path);
    progress_end();
    return error;
}
