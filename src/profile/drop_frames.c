#include "profile/drop_frames.h"

/* The patterns are in Go's syntax, of which PCRE's is nearly a superset and POSIX's is not. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "util/cursor.h"

/* Go's matcher takes linear time. This one backtracks, so a pattern from a file needs a bound. */
enum { MOST_MATCH_STEPS = 100000 };

struct patterns {
    pcre2_code *drop, *keep;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    int failure;
};

static pcre2_code *compile(struct patterns *patterns, const char *text)
{
    int failure;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED,
                                     PCRE2_ANCHORED | PCRE2_ENDANCHORED, &failure, &offset, NULL);
    if (!code)
        patterns->failure = failure;
    return code;
}

/* The name up to its parameters. */
static struct cursor matched_part(const char *function)
{
    struct cursor rest = cursor_of(function);
    cursor_take_byte(&rest, '.'); /* PowerPC's mark of a function's code. */
    const char *start = rest.at;
    while (!cursor_done(rest)) {
        if (cursor_take(&rest, "(anonymous namespace)") || cursor_take(&rest, "operator()"))
            continue;
        if (*rest.at == '(')
            break;
        rest.at++;
    }
    return (struct cursor){start, rest.at};
}

static bool matches(struct patterns *patterns, const pcre2_code *code, struct cursor name)
{
    if (!code || patterns->failure)
        return false;
    int result = pcre2_match(code, (PCRE2_SPTR)name.at, cursor_size(name), 0, 0, patterns->match,
                             patterns->limits);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH)
        patterns->failure = result;
    return result >= 0;
}

/* How many of the location's frames go, from the innermost on. */
static uint32_t count_dropped(struct patterns *patterns, const struct location *location)
{
    uint32_t count = location->frame_count;
    for (; count; count--) {
        struct cursor name = matched_part(location->frames[count - 1].function);
        if (matches(patterns, patterns->drop, name) && !matches(patterns, patterns->keep, name))
            break;
    }
    return count;
}

static void cut_stacks(struct profile *profile, const uint32_t *dropped)
{
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample *sample = &profile->samples.items[i];
        size_t level = sample->depth;
        while (level && dropped[sample->stack[level - 1]])
            level--;
        while (level && !dropped[sample->stack[level - 1]])
            level--;
        if (!level)
            continue;
        uint32_t first = sample->stack[level - 1];
        level -= dropped[first] < profile->locations.items[first].frame_count;
        sample->stack += level;
        sample->depth -= level;
    }
    for (size_t i = 0; i < profile->locations.count; i++) {
        struct location *location = &profile->locations.items[i];
        if (dropped[i] < location->frame_count) {
            location->frames += dropped[i];
            location->frame_count -= dropped[i];
        }
    }
}

void drop_frames_apply(struct profile *profile)
{
    if (!profile->drop_frames)
        return;
    struct patterns patterns = {.match = pcre2_match_data_create(1, NULL),
                                .limits = pcre2_match_context_create(NULL)};
    if (!patterns.match || !patterns.limits)
        memory_exhausted();
    pcre2_set_match_limit(patterns.limits, MOST_MATCH_STEPS);
    patterns.drop = compile(&patterns, profile->drop_frames);
    patterns.keep = profile->keep_frames ? compile(&patterns, profile->keep_frames) : NULL;
    uint32_t *dropped = memory_zeroed(profile->locations.count, sizeof(*dropped));
    for (size_t i = 0; i < profile->locations.count; i++)
        dropped[i] = count_dropped(&patterns, &profile->locations.items[i]);
    if (patterns.failure) {
        PCRE2_UCHAR reason[128];
        pcre2_get_error_message(patterns.failure, reason, sizeof(reason));
        error_warn("%s: its drop_frames or keep_frames cannot be used (%s), so all frames are kept",
                   profile->source, reason);
    } else {
        cut_stacks(profile, dropped);
    }
    profile->drop_frames = profile->keep_frames = NULL;
    free(dropped);
    pcre2_code_free(patterns.drop);
    pcre2_code_free(patterns.keep);
    pcre2_match_data_free(patterns.match);
    pcre2_match_context_free(patterns.limits);
}
