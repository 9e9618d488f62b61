#include "analysis/blame/blame.h"

#include <math.h>

#include "analysis/blame/frame_names.h"
#include "util/map.h"
#include "util/text.h"

enum { MOST_LAYERS = 8, LONGEST_CHAIN = 3, MOST_UNNAMED = 3, MOST_WAYS = 4 };

enum role { ROLE_UNSEEN, ROLE_OWNER, ROLE_WRAPPER, ROLE_LIBRARY, ROLE_RUNTIME, ROLE_NAMED };

struct blame {
    const struct blame_rules *rules;
    /* Each holds an `enum role`. Functions decide for lines that the profile did not have. */
    struct map *by_name, by_line, by_function;
};

static uint64_t function_key(const struct frame *frame)
{
    return map_hash((uintptr_t)frame->function) ^ (uintptr_t)frame->file;
}

static uint64_t line_key(const struct frame *frame)
{
    return map_hash(function_key(frame)) + frame->line;
}

static enum role look_up_name(const struct blame_rules *rules, const struct frame *frame)
{
    for (size_t i = 0; rules && i < rules->not_wrappers.count; i++)
        if (text_matches(rules->not_wrappers.items[i], frame->function))
            return ROLE_OWNER;
    for (size_t i = 0; rules && i < rules->wrappers.count; i++)
        if (text_matches(rules->wrappers.items[i], frame->function))
            return ROLE_LIBRARY;
    if (frame_names_library(frame))
        return ROLE_LIBRARY;
    return frame_names_script_runtime(frame) ? ROLE_RUNTIME : ROLE_NAMED;
}

/* ROLE_NAMED where the name settles nothing. */
static enum role role_by_name(const struct blame *blame, const struct frame *frame)
{
    uint64_t *role = map_at(blame->by_name, function_key(frame));
    if (!*role)
        *role = look_up_name(blame->rules, frame);
    return *role;
}

static bool is_main(const struct frame *frame)
{
    const char *colon = strrchr(frame->function, ':');
    return strcmp(colon ? colon + 1 : frame->function, "main") == 0;
}

/* A stripped library still names what it exports, and that tells more than an offset. */
static bool has_named_caller(const struct frame *frames, size_t count)
{
    for (size_t i = 1; i < count && i <= MOST_UNNAMED && frames[i].module == frames->module; i++)
        if (!frames[i].unresolved)
            return !is_main(&frames[i]);
    return false;
}

/* The first frame from `first` on that is the program's own, or `count`. */
static size_t next_own(const struct blame *blame, const struct frame *frames, size_t count,
                       size_t first)
{
    for (size_t i = first; i < count; i++) {
        enum role role = role_by_name(blame, &frames[i]);
        if (strcmp(frames[i].function, "_start") == 0)
            break;
        if (role == ROLE_OWNER ||
            (role != ROLE_LIBRARY &&
             !(frames[i].unresolved && has_named_caller(frames + i, count - i))))
            return i;
    }
    return count;
}

static bool is_wrapper(const struct blame *blame, const struct frame *frame)
{
    return (map_get(&blame->by_line, line_key(frame))
                ?: map_get(&blame->by_function, function_key(frame))) == ROLE_WRAPPER;
}

/* The script for which its runtime allocated, or 0: with no script, the runtime is the program. */
static size_t calling_script(const struct blame *blame, const struct frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        enum role role = role_by_name(blame, &frames[i]);
        if (role != ROLE_LIBRARY && role != ROLE_RUNTIME)
            return frame_names_script(&frames[i]) ? i : 0;
    }
    return 0;
}

size_t blame_frame(const struct blame *blame, const struct frame *frames, size_t count)
{
    if (!blame)
        return 0;
    size_t chosen = next_own(blame, frames, count, calling_script(blame, frames, count));
    if (chosen == count)
        return 0;
    while (is_wrapper(blame, &frames[chosen])) {
        size_t next = next_own(blame, frames, count, chosen + 1);
        /* A bare address says less than the wrapper's name, and changes when code is recompiled. */
        if (next == count ||
            (frames[next].unresolved && !frames[next].module && !frames[chosen].unresolved))
            break;
        chosen = next;
    }
    return chosen;
}

/* Learning peels one layer at a time: each path's blamed frame so far is a suspect, and the paths
 * that share a suspect are compared by who called it. */
struct use {
    struct frame chain[LONGEST_CHAIN + 1]; /* The suspect, and the program's frames above it. */
    size_t length;
    struct blame_facts facts;
    uint64_t way; /* Tells apart the calls by which the suspect allocates. */
    bool copies_text;
};

struct learner {
    struct blame *blame;
    VECTOR(struct use) uses;
    struct map hints_of_function;  /* Times 2, plus 1. */
    struct map suspects_of_caller; /* How many of its callees have no other caller. */
};

struct suspect {
    const struct use *uses; /* Those of one line, or of one function. */
    size_t count;
};

static int by_chain(const void *left, const void *right)
{
    const struct use *a = left, *b = right;
    int order = COMPARE(function_key(a->chain), function_key(b->chain));
    for (size_t i = 0; !order && i < COUNT_OF(a->chain); i++)
        order = COMPARE(line_key(&a->chain[i]), line_key(&b->chain[i]));
    return order;
}

/* Takes from `rest` the leading uses that agree at one level of their chains. */
static struct suspect take_alike(struct suspect *rest, size_t level,
                                 uint64_t (*key)(const struct frame *))
{
    struct suspect taken = {rest->uses, 0};
    uint64_t wanted = key(&rest->uses->chain[level]);
    while (taken.count < rest->count && key(&rest->uses[taken.count].chain[level]) == wanted)
        taken.count++;
    *rest = (struct suspect){rest->uses + taken.count, rest->count - taken.count};
    return taken;
}

static bool agree_at(struct suspect suspect, size_t level, uint64_t (*key)(const struct frame *))
{
    take_alike(&suspect, level, key);
    return !suspect.count;
}

static void add_facts(struct blame_facts *sum, const struct blame_facts *facts)
{
    double live = sum->live_bytes + facts->live_bytes;
    if (live > 0)
        sum->birth += (facts->birth - sum->birth) * facts->live_bytes / live;
    sum->live_bytes = live;
    sum->allocated_bytes += facts->allocated_bytes;
    if (facts->smallest && (!sum->smallest || facts->smallest < sum->smallest))
        sum->smallest = facts->smallest;
    sum->largest = fmax(sum->largest, facts->largest);
}

static struct blame_facts sum_of(struct suspect suspect)
{
    struct blame_facts sum = {0};
    for (size_t i = 0; i < suspect.count; i++)
        add_facts(&sum, &suspect.uses[i].facts);
    return sum;
}

static double kept_share(struct blame_facts facts)
{
    return facts.allocated_bytes > 0 ? facts.live_bytes / facts.allocated_bytes : 1;
}

/* How the callers at one level of the chain differ. */
struct contrast {
    bool in_freeing, in_age, in_size;
};

static struct contrast contrast_callers(struct suspect line, size_t level)
{
    struct blame_facts all = sum_of(line);
    double least_kept = 1, most_kept = 0, earliest = 1, latest = 0;
    double largest_floor = 0, smallest_ceiling = INFINITY;
    bool copies_text = false;
    for (size_t i = 0; i < line.count; i++)
        copies_text |= line.uses[i].copies_text;
    while (line.count) {
        struct blame_facts caller = sum_of(take_alike(&line, level, line_key));
        /* A caller of a block or two may just be caught in the middle of its work. */
        if (caller.allocated_bytes >= 4 * caller.largest || caller.live_bytes > 0) {
            least_kept = fmin(least_kept, kept_share(caller));
            most_kept = fmax(most_kept, kept_share(caller));
        }
        if (caller.live_bytes > fmax(all.live_bytes / 100, 4 * caller.largest)) {
            earliest = fmin(earliest, caller.birth);
            latest = fmax(latest, caller.birth);
        }
        if (caller.largest) {
            largest_floor = fmax(largest_floor, caller.smallest);
            smallest_ceiling = fmin(smallest_ceiling, caller.largest);
        }
    }
    return (struct contrast){.in_freeing = most_kept - least_kept > 0.5,
                             .in_age = latest - earliest > 0.2,
                             .in_size = !copies_text && largest_floor > 1.25 * smallest_ceiling};
}

static enum signature signature_of(const struct learner *learner, const struct frame *frame)
{
    const struct blame_rules *rules = learner->blame->rules;
    return rules && rules->signature_of ? rules->signature_of(rules->context, frame)
                                        : SIGNATURE_UNKNOWN;
}

/* Whether the nearest place where the suspect's callers part decides what its blocks are like. */
static bool callers_decide(const struct learner *learner, struct suspect line, bool only_by_fate)
{
    for (size_t level = 1; level <= LONGEST_CHAIN && level < line.uses->length; level++) {
        const struct frame *caller = &line.uses->chain[level];
        if (!agree_at(line, level, line_key)) {
            struct contrast contrast = contrast_callers(line, level);
            /* One function calling from several lines is as likely to be taking steps. */
            if (agree_at(line, level, function_key))
                return contrast.in_freeing;
            return contrast.in_freeing || contrast.in_age || (contrast.in_size && !only_by_fate);
        }
        if (signature_of(learner, caller) == SIGNATURE_NO_POINTER)
            break;
    }
    return false;
}

/* Whether the function loses this line's blocks though those of its other lines get freed. */
static bool is_lost_part(struct suspect function, struct suspect line)
{
    if (kept_share(sum_of(line)) < 0.95 || !sum_of(line).allocated_bytes)
        return false;
    size_t callers = line.count;
    while (function.count) {
        struct suspect other = take_alike(&function, 0, line_key);
        if (other.count >= callers && kept_share(sum_of(other)) < 0.5)
            return true;
    }
    return false;
}

/* A wrapper does one thing. An interpreter's loop also serves callers that differ. */
static bool allocates_in_many_ways(struct suspect function)
{
    struct map ways = {0};
    size_t count = 0;
    for (size_t i = 0; i < function.count && count <= MOST_WAYS; i++)
        count += !(*map_at(&ways, function.uses[i].way))++;
    map_free(&ways);
    return count > MOST_WAYS;
}

/* With one caller, that is the better name only if it stands for no other such function. */
static bool sole_caller_is_better(const struct learner *learner, const struct frame *caller,
                                  int evidence)
{
    bool has_siblings = map_get(&learner->suspects_of_caller, function_key(caller)) > 1;
    if (is_main(caller))
        return evidence > 1 && !has_siblings;
    return evidence > 1 || (evidence && !has_siblings);
}

static bool judge_line(const struct learner *learner, struct suspect function, struct suspect line)
{
    const struct frame *frame = line.uses->chain;
    if (line.uses->length < 2 && line.count == 1)
        return false;
    if (is_main(frame) || role_by_name(learner->blame, frame) == ROLE_OWNER)
        return false;
    if (frame_names_script(frame)) /* Its callers seem to change whenever they are recompiled. */
        return false;
    unsigned hints = frame->unresolved ? 0 : frame_names_hints(frame->function);
    enum signature signature = signature_of(learner, frame);
    if (signature == SIGNATURE_NO_POINTER) /* It can only keep blocks in what the caller owns. */
        return (hints & (HINT_HOLDS | HINT_CONSTRUCTS)) && callers_decide(learner, line, true);
    bool allocates = hints & HINT_ALLOCATES, like_malloc = signature == SIGNATURE_LIKE_MALLOC;
    if (!allocates && !(hints & HINT_CONSTRUCTS) && allocates_in_many_ways(function))
        return false;
    if (!allocates && !like_malloc && is_lost_part(function, line))
        return false;
    bool constructs = (hints & HINT_CONSTRUCTS) || ((hints & HINT_MAKES) && signature);
    int evidence = (allocates || constructs) + like_malloc;
    if (!agree_at(function, 1, function_key)
            ? evidence
            : line.uses->length > 1 && sole_caller_is_better(learner, &frame[1], evidence))
        return true;
    /* Sizes alone speak only for a function that allocates nothing else. */
    return callers_decide(learner, line, line.count < function.count);
}

/* Returns whether it found a wrapper that was not known. */
static bool judge_suspects(struct learner *learner)
{
    struct blame *blame = learner->blame;
    struct suspect all = {learner->uses.items, learner->uses.count};
    for (struct suspect rest = all; rest.count;) {
        struct suspect function = take_alike(&rest, 0, function_key);
        if (agree_at(function, 1, function_key) &&
            signature_of(learner, function.uses->chain) != SIGNATURE_NO_POINTER)
            ++*map_at(&learner->suspects_of_caller, function_key(&function.uses->chain[1]));
    }
    bool found = false;
    for (struct suspect rest = all; rest.count;) {
        struct suspect function = take_alike(&rest, 0, function_key);
        for (struct suspect lines = function; lines.count;) {
            struct suspect line = take_alike(&lines, 0, line_key);
            if (map_get(&blame->by_line, line_key(line.uses->chain)) == ROLE_WRAPPER)
                continue;
            bool wraps = judge_line(learner, function, line);
            *map_at(&blame->by_line, line_key(line.uses->chain)) =
                wraps ? ROLE_WRAPPER : ROLE_OWNER;
            found |= wraps;
        }
    }
    map_free(&learner->suspects_of_caller);
    return found;
}

static void add_use(struct learner *learner, const struct frame_list *frames,
                    const struct blame_facts *facts)
{
    size_t at = blame_frame(learner->blame, frames->items, frames->count);
    if (role_by_name(learner->blame, &frames->items[at]) == ROLE_LIBRARY)
        return;
    struct use *use = vector_extend(&learner->uses, 1);
    use->facts = *facts;
    use->way =
        line_key(&frames->items[at]) ^ (at ? map_hash(function_key(&frames->items[at - 1])) : 0);
    for (size_t i = 0; i < at; i++) {
        uint64_t *hints = map_at(&learner->hints_of_function, (uintptr_t)frames->items[i].function);
        if (!*hints)
            *hints = frame_names_hints(frames->items[i].function) << 1 | 1;
        use->copies_text |= (*hints >> 1 & HINT_COPIES_TEXT) != 0;
    }
    for (; at < frames->count && use->length < COUNT_OF(use->chain);
         at = next_own(learner->blame, frames->items, frames->count, at + 1))
        use->chain[use->length++] = frames->items[at];
}

struct blame *blame_learn(const struct paths *paths, const struct blame_facts *facts,
                          const struct blame_rules *rules)
{
    struct blame *blame = memory_zeroed(1, sizeof(*blame));
    *blame = (struct blame){.rules = rules, .by_name = memory_zeroed(1, sizeof(struct map))};
    struct learner learner = {.blame = blame};
    struct frame_list frames = {0};
    bool found = true;
    for (int layer = 0; found && layer < MOST_LAYERS; layer++) {
        learner.uses.count = 0;
        for (size_t i = 0; i < paths->list.count; i++) {
            paths_frames(paths, i, &frames);
            add_use(&learner, &frames, &facts[i]);
        }
        vector_sort(&learner.uses, by_chain);
        found = judge_suspects(&learner);
    }
    for (size_t i = 0; i < paths->frames.count; i++) {
        const struct frame *frame = &paths->frames.items[i];
        if (map_get(&blame->by_line, line_key(frame)) == ROLE_WRAPPER)
            *map_at(&blame->by_function, function_key(frame)) = ROLE_WRAPPER;
    }
    vector_free(&learner.uses);
    map_free(&learner.hints_of_function);
    vector_free(&frames);
    return blame;
}

static struct blame_facts facts_of(const struct profile *profile, const struct sample *sample)
{
    struct blame_facts facts = {.live_bytes = fabs((double)sample->values[HEAP_INUSE_SPACE]),
                                .allocated_bytes = fabs((double)sample->values[HEAP_ALLOC_SPACE])};
    const struct site *site = sample->site;
    if (!site) {
        int64_t objects = sample->values[HEAP_ALLOC_OBJECTS] ?: sample->values[HEAP_INUSE_OBJECTS];
        if (objects)
            facts.smallest = facts.largest =
                (facts.allocated_bytes ?: facts.live_bytes) / fabs((double)objects);
        return facts;
    }
    facts.smallest = (double)site->smallest;
    facts.largest = (double)site->largest;
    const struct snapshot *snapshot = &profile->snapshot;
    for (size_t i = 0; i < site->birth_count && facts.live_bytes && snapshot->elapsed; i++)
        facts.birth += (double)site->births[i] / facts.live_bytes *
                       fmin(1, ((double)i + 0.5) * snapshot->birth_width / snapshot->elapsed);
    return facts;
}

struct blame *blame_new(const struct profile *profile, const struct blame_rules *rules)
{
    /* A profile of time or of events is about its leaves. */
    bool is_of_memory = false;
    for (size_t i = 0; i < profile->types.count; i++)
        is_of_memory |= strcmp(profile->types.items[i].unit, "bytes") == 0;
    if (!is_of_memory)
        return NULL;
    struct paths paths = {0};
    uint32_t *path_of = paths_add_profile(&paths, profile);
    struct blame_facts *facts = memory_zeroed(paths.list.count, sizeof(*facts));
    bool is_heap = profile_find_type(profile, "inuse_space") == HEAP_INUSE_SPACE &&
                   profile_find_type(profile, "alloc_space") == HEAP_ALLOC_SPACE;
    for (size_t i = 0; is_heap && i < profile->samples.count; i++) {
        struct blame_facts added = facts_of(profile, &profile->samples.items[i]);
        add_facts(&facts[path_of[i]], &added);
    }
    struct blame *blame = blame_learn(&paths, facts, rules);
    free(facts);
    free(path_of);
    paths_free(&paths);
    return blame;
}

void blame_free(struct blame *blame)
{
    if (!blame)
        return;
    map_free(blame->by_name);
    free(blame->by_name);
    map_free(&blame->by_line);
    map_free(&blame->by_function);
    free(blame);
}
