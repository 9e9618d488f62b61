#include "cli/write.h"

#include "profile/direction.h"
#include "util/progress.h"

static enum direction direction;

static struct error *choose_direction(const char *word)
{
    direction = strcmp(word, "growth") == 0      ? GROWTH
                : strcmp(word, "shrinkage") == 0 ? SHRINKAGE
                                                 : BOTH_WAYS;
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

struct error *write_profile(const struct codec *codec, struct profile *profile,
                            const char *type_name, const char *path)
{
    struct write_options options;
    TRY(profile_choose_type(profile, type_name, &options.type));
    direction_keep(profile, options.type, direction);
    /* Standard output may be the same terminal, or a pager on it. */
    if (strcmp(path, "-") == 0)
        return codec_write_file(codec, profile, &options, path);
    progress_begin("writing %s", path);
    struct error *error = codec_write_file(codec, profile, &options, path);
    progress_end();
    return error;
}
