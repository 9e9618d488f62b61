#include "profile/filter.h"

#include "profile/runtimes/script_frames.h"
#include "profile/script_name.h"
#include "util/cursor.h"
#include "util/intern.h"
#include "util/text.h"

/* What the filter makes of one location. */
struct outcome {
    uint32_t switched; /* Frames that the switches leave. */
    bool gone, focused, ignored;
};

struct error *filter_add_pattern(struct filter *filter, enum filter_action action, const char *text)
{
    struct cursor rest = cursor_of(text);
    struct filter_pattern pattern = {action, PART_FUNCTION, memory_zeroed(1, sizeof(regex_t)),
                                     intern(text)};
    /* "file::open" is a function in a namespace. */
    if (!text_starts_with(text, "file::") && cursor_take(&rest, "file:"))
        pattern.part = PART_FILE;
    else if (!text_starts_with(text, "module::") && cursor_take(&rest, "module:"))
        pattern.part = PART_MODULE;
    int problem = regcomp(pattern.expression, rest.at, REG_EXTENDED | REG_NOSUB);
    if (!problem) {
        vector_push(&filter->patterns, pattern);
        return NULL;
    }
    char reason[128];
    regerror(problem, pattern.expression, reason, sizeof(reason));
    free(pattern.expression);
    return error_new("'%s' is not a regular expression (%s); put \\ before a plain ( [ * or +",
                     text, reason);
}

static bool matches(const struct filter *filter, enum filter_action action,
                    const struct frame *frame)
{
    const char *parts[] = {frame->function, frame->file, frame->module};
    for (size_t i = 0; i < filter->patterns.count; i++) {
        const struct filter_pattern *pattern = &filter->patterns.items[i];
        if (pattern->action == action && parts[pattern->part] &&
            regexec(pattern->expression, parts[pattern->part], 0, NULL, 0) == 0)
            return true;
    }
    return false;
}

static bool is_v8_internal(const struct frame *frame)
{
    static const char *const parts[] = {
        "v8::internal::",
        "v8::Function::Call",
        "v8::Function::NewInstance",
        "node::Start(",
        "Builtin:",
        "Builtins_",
        "BytecodeHandler:",
        "Stub:",
        "StoreIC:",
        "LoadIC:",
        "LoadPolymorphicIC:",
        "<Unknown Address>",
        "$VARIANT$",
        "DYLD-STUB$",
        "_os_lock_spin_lock",
    };
    const char *name = frame->function;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strstr(name, parts[i]))
            return true;
    /* DTrace names the program without a path, and ends its stacks with these. */
    if (frame->module && strcmp(frame->module, "node") == 0 &&
        (frame->unresolved || strcmp(name, "start") == 0))
        return true;
    return strcmp(name, "node::Start") == 0;
}

static bool is_switched_off(const struct filter *filter, const struct frame *frame)
{
    if (strstr(frame->function, "v8::internal::Heap::Scavenge"))
        return !filter->v8_collector;
    if (frame->unresolved && !frame->module)
        return !filter->unresolved;
    if (text_starts_with(frame->function, "__libc_start") ||
        (frame->module && strcmp(frame->module, "dyld") == 0))
        return !filter->system_internals;
    return !filter->v8_internals && is_v8_internal(frame);
}

static struct outcome filter_location(const struct filter *filter, struct profile *profile,
                                      uint32_t location, struct frame_list *frames)
{
    struct outcome outcome = {0};
    frames->count = 0;
    profile_location_frames(profile, location, frames);
    size_t kept = 0;
    for (size_t i = 0; i < frames->count; i++) {
        struct frame frame = frames->items[i];
        bool switched_off = is_switched_off(filter, &frame);
        if (filter->tiers != FILTER_UNSET && frame.language == LANGUAGE_NATIVE)
            script_name_split(&frame, filter->tiers);
        outcome.switched += !switched_off;
        outcome.focused |= matches(filter, FILTER_FOCUS, &frame);
        outcome.ignored |= matches(filter, FILTER_IGNORE, &frame);
        if (!switched_off && !matches(filter, FILTER_HIDE, &frame))
            frames->items[kept++] = frame;
    }
    outcome.gone = !kept;
    if (kept && profile->locations.items[location].frame_count) {
        frames->items[kept - 1].inlined = false;
        profile_set_frames(profile, location, frames->items, kept);
    }
    return outcome;
}

static bool has_callers(const struct profile *profile)
{
    for (size_t i = 0; i < profile->samples.count; i++)
        if (profile->samples.items[i].depth > 1)
            return true;
    return false;
}

/* Leaves only `tiers` unset. */
static struct filter with_defaults(struct filter filter, const struct profile *profile)
{
    bool is_trace = profile->format && (strcmp(profile->format, "perf") == 0 ||
                                        strcmp(profile->format, "dtrace") == 0);
    /* Of a recording without call stacks, nothing would be left. */
    bool keeps = !is_trace || !filter.for_cpuprofile || !has_callers(profile);
    int *switches[] = {&filter.unresolved, &filter.system_internals, &filter.v8_internals,
                       &filter.short_stacks};
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        if (*switches[i] == FILTER_UNSET)
            *switches[i] = keeps;
    filter.v8_collector = filter.v8_collector != 0;
    if (is_trace && filter.tiers == FILTER_UNSET)
        filter.tiers = !filter.for_cpuprofile;
    return filter;
}

static size_t filter_samples(const struct filter *filter, struct profile *profile,
                             const struct outcome *outcomes)
{
    bool has_focus = false;
    for (size_t i = 0; i < filter->patterns.count; i++)
        has_focus |= filter->patterns.items[i].action == FILTER_FOCUS;
    VECTOR(uint32_t) stack = {0};
    size_t kept = 0, too_short = 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample sample = profile->samples.items[i];
        if (sample.known_path) { /* It has passed before. */
            profile->samples.items[kept++] = sample;
            continue;
        }
        size_t switched = 0;
        bool focused = !has_focus, ignored = false;
        stack.count = 0;
        for (size_t level = 0; level < sample.depth; level++) {
            const struct outcome *outcome = &outcomes[sample.stack[level]];
            switched += outcome->switched;
            focused |= outcome->focused;
            ignored |= outcome->ignored;
            if (!outcome->gone)
                vector_push(&stack, sample.stack[level]);
        }
        if (!focused || ignored)
            continue;
        if (switched < 2 && !filter->short_stacks) {
            too_short++;
            continue;
        }
        if (stack.count < sample.depth)
            profile_set_stack(profile, &sample, stack.items, stack.count);
        profile->samples.items[kept++] = sample;
    }
    profile->samples.count = kept;
    vector_free(&stack);
    return too_short;
}

size_t filter_apply(const struct filter *asked, struct profile *profile)
{
    if (asked->python_internals != 1)
        script_frames_fold(profile);
    struct filter filter = with_defaults(*asked, profile);
    if (filter.unresolved && filter.system_internals && filter.v8_internals &&
        filter.v8_collector && filter.short_stacks && filter.tiers == FILTER_UNSET &&
        !filter.patterns.count)
        return 0;
    struct outcome *outcomes = memory_zeroed(profile->locations.count, sizeof(*outcomes));
    struct frame_list frames = {0};
    for (size_t i = 0; i < profile->locations.count; i++)
        outcomes[i] = filter_location(&filter, profile, i, &frames);
    size_t too_short = filter_samples(&filter, profile, outcomes);
    vector_free(&frames);
    free(outcomes);
    return too_short;
}

void filter_free(struct filter *filter)
{
    for (size_t i = 0; i < filter->patterns.count; i++) {
        regfree(filter->patterns.items[i].expression);
        free(filter->patterns.items[i].expression);
    }
    vector_free(&filter->patterns);
}
