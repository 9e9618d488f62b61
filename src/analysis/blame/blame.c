#include "analysis/blame/blame.h"

#include <math.h>

#include "analysis/blame/name_hints.h"
#include "profile/runtimes/runtimes.h"
#include "util/text.h"

enum {
    MOST_LAYERS = 8,  /* Of wrappers around wrappers. */
    MOST_UNNAMED = 3, /* Frames of a stripped module that may give way to a name above them. */
};

/* What a function's name and place say. */
struct traits {
    uint8_t origin, hints, role;
    bool is_wrapper, is_not_wrapper, is_claimed; /* By the user's patterns. */
};

struct trait_cache {
    struct map places; /* An index plus 1. */
    VECTOR(struct traits) list;
};

struct blame {
    const struct blame_rules *rules;
    const char *program;
    const char *module_with_source; /* That of `main`, if it has debug information. */
    struct wrappers wrappers;
    struct trait_cache *cache;
    struct map allocators; /* By name: stand-ins for malloc, and their counterparts. */
};

static struct traits traits_of(const struct blame *blame, const struct frame *frame)
{
    const struct blame_rules *rules = blame->rules;
    uint64_t key = map_hash(map_hash((uintptr_t)frame->function) ^ (uintptr_t)frame->file);
    uint64_t *place = map_at(&blame->cache->places, key ^ (uintptr_t)frame->module);
    if (!*place) {
        struct traits traits = {
            origin_of(frame, blame->program, &rules->origins),
            name_hints_of(frame->function),
            runtime_role_of(frame),
            text_list_matches(rules->wrappers.items, rules->wrappers.count, frame->function),
            text_list_matches(rules->not_wrappers.items, rules->not_wrappers.count,
                              frame->function),
            origin_is_claimed(frame, &rules->origins),
        };
        traits.origin = traits.is_not_wrapper ? ORIGIN_OWN : traits.origin;
        vector_push(&blame->cache->list, traits);
        *place = blame->cache->list.count;
    }
    return blame->cache->list.items[*place - 1];
}

bool blame_is_own(const struct blame *blame, const struct frame *frame)
{
    return traits_of(blame, frame).origin == ORIGIN_OWN;
}

struct stack {
    const struct frame *frames;
    size_t count;
    enum origin origin; /* The highest that it has. */
    const struct frame
        *source;  /* The innermost frame of that origin with a source file, or NULL. */
    bool is_task; /* It ends at an event loop. */
};

static bool is_script(const struct frame *frame)
{
    return frame->file && !frame->module;
}

static struct stack stack_of(const struct blame *blame, const struct frame *frames, size_t count)
{
    struct stack stack = {frames, .origin = ORIGIN_RUNTIME};
    /* The line that started an event loop has no part in what the loop's tasks allocate. */
    while (stack.count < count && !stack.is_task) {
        const struct frame *frame = &frames[stack.count++];
        const struct traits traits = traits_of(blame, frame);
        if (traits.origin > stack.origin) {
            stack.origin = traits.origin;
            stack.source = NULL;
        }
        if (traits.origin == stack.origin && frame->file && !stack.source)
            stack.source = frame;
        stack.is_task = traits.role == ROLE_RUNS_TASKS;
    }
    return stack;
}

/* A stripped module still names what it exports, and that tells more than an offset. */
static bool has_named_caller(const struct frame *frames, size_t count)
{
    for (size_t i = 1; i < count && i <= MOST_UNNAMED && frames[i].module == frames->module; i++)
        if (!frames[i].unresolved)
            return !origin_is_main(&frames[i]) && strcmp(frames[i].function, "_start") != 0;
    return false;
}

static bool may_be_blamed(const struct blame *blame, const struct stack *stack, size_t level)
{
    const struct frame *frame = &stack->frames[level], *source = stack->source;
    struct traits traits = traits_of(blame, frame);
    if (traits.origin != stack->origin ||
        (stack->is_task && stack->origin == ORIGIN_RUNTIME && !is_script(frame)))
        return false;
    if (traits.is_not_wrapper || frame->file)
        return true;
    /* Code without source, under code that has it, is a static library or a script's engine. */
    if (source && !traits.is_claimed &&
        ((source->module == frame->module && frame->module == blame->module_with_source) ||
         (is_script(source) && origin_is_in_executable(frame))))
        return false;
    return !frame->unresolved || !has_named_caller(frame, stack->count - level);
}

/* The first level from `level` on that may be blamed, or the stack's count. */
static size_t next_candidate(const struct blame *blame, const struct stack *stack, size_t level)
{
    while (level < stack->count && !may_be_blamed(blame, stack, level))
        level++;
    return level;
}

static bool is_wrapper(const struct blame *blame, const struct frame *frame)
{
    struct traits traits = traits_of(blame, frame);
    /* A script's callers seem to change whenever they are recompiled. */
    return !traits.is_not_wrapper &&
           (traits.is_wrapper || (!is_script(frame) && wrappers_contain(&blame->wrappers, frame)));
}

/* A destructor such as order_free is no wrapper, but an allocator's counterpart is. */
static bool is_wrapper_in_lead(const struct blame *blame, const struct frame *frame)
{
    const struct traits traits = traits_of(blame, frame);
    return is_wrapper(blame, frame) ||
           (!traits.is_not_wrapper && (traits.hints & HINT_IS_FREE ||
                                       map_get(&blame->allocators, (uintptr_t)frame->function)));
}

static size_t choose(const struct blame *blame, const struct stack *stack,
                     bool (*skips)(const struct blame *, const struct frame *))
{
    size_t chosen = next_candidate(blame, stack, 0);
    if (chosen == stack->count)
        return 0;
    while (skips(blame, &stack->frames[chosen])) {
        size_t next = next_candidate(blame, stack, chosen + 1);
        if (next == stack->count)
            break;
        chosen = next;
    }
    return chosen;
}

size_t blame_frame(const struct blame *blame, const struct frame *frames, size_t count)
{
    if (!blame)
        return 0;
    struct stack stack = stack_of(blame, frames, count);
    return choose(blame, &stack, is_wrapper);
}

void blame_learn_allocators(struct blame *blame, const struct paths *paths)
{
    for (size_t i = 0; i < paths->frames.count; i++) {
        const struct frame *frame = &paths->frames.items[i];
        const struct traits traits = traits_of(blame, frame);
        if (traits.origin != ORIGIN_RUNTIME &&
            traits.hints & (HINT_IS_ALLOCATOR | HINT_ALLOCATES) &&
            wrappers_is_allocator(&blame->wrappers, frame)) {
            *map_at(&blame->allocators, (uintptr_t)frame->function) = true;
            *map_at(&blame->allocators, (uintptr_t)name_hints_counterpart(frame->function)) = true;
        }
    }
}

size_t blame_frame_of_lead(const struct blame *blame, const struct frame *frames, size_t count)
{
    struct stack stack = stack_of(blame, frames, count);
    return choose(blame, &stack, is_wrapper_in_lead);
}

static struct wrapper_use use_of(const struct blame *blame, const struct frame_list *frames,
                                 const struct path_facts *facts, uint32_t path)
{
    struct stack stack = stack_of(blame, frames->items, frames->count);
    size_t level = choose(blame, &stack, is_wrapper);
    struct wrapper_use use = {.path = path,
                              .facts = facts[path],
                              .callee = level ? stack.frames[level - 1].function : NULL};
    for (size_t i = 0; i < level; i++)
        use.copies_text |= (traits_of(blame, &stack.frames[i]).hints & HINT_COPIES_TEXT) != 0;
    for (; level < stack.count && use.length < WRAPPER_CHAIN;
         level = next_candidate(blame, &stack, level + 1))
        use.chain[use.length++] = stack.frames[level];
    return use;
}

struct blame *blame_learn(const struct paths *paths, const struct path_facts *facts,
                          const struct blame_rules *rules)
{
    static const struct blame_rules no_rules;
    rules = rules ?: &no_rules;
    struct blame *blame = memory_zeroed(1, sizeof(*blame));
    *blame =
        (struct blame){.rules = rules,
                       .wrappers = {.signature_of = rules->signature_of, .context = rules->context},
                       .cache = memory_zeroed(1, sizeof(*blame->cache))};
    for (size_t i = 0; i < paths->frames.count; i++) {
        const struct frame *frame = &paths->frames.items[i];
        if (!blame->program && origin_is_in_executable(frame))
            blame->program = frame->module;
        if (frame->file && frame->module && origin_is_main(frame))
            blame->module_with_source = frame->module;
    }

    struct wrapper_uses uses = {0};
    struct frame_list frames = {0};
    for (uint32_t path = 0; path < paths->list.count; path++) {
        paths_frames(paths, path, &frames);
        vector_push(&uses, use_of(blame, &frames, facts, path));
    }
    for (int layer = 1; wrappers_learn(&blame->wrappers, &uses) && layer < MOST_LAYERS; layer++) {
        for (struct wrapper_use *use = uses.items; use < uses.items + uses.count; use++) {
            if (!is_wrapper(blame, use->chain))
                continue;
            paths_frames(paths, use->path, &frames);
            *use = use_of(blame, &frames, facts, use->path);
        }
    }
    vector_free(&uses);
    vector_free(&frames);
    return blame;
}

static struct path_facts facts_of(const struct sample *sample)
{
    struct path_facts facts = {.live_bytes = fabs((double)sample->values[HEAP_INUSE_SPACE]),
                               .allocated_bytes = fabs((double)sample->values[HEAP_ALLOC_SPACE])};
    int64_t objects = sample->values[HEAP_ALLOC_OBJECTS] ?: sample->values[HEAP_INUSE_OBJECTS];
    if (sample->site) {
        facts.smallest = (double)sample->site->smallest;
        facts.largest = (double)sample->site->largest;
    } else if (objects) {
        facts.smallest = facts.largest =
            (facts.allocated_bytes ?: facts.live_bytes) / fabs((double)objects);
    }
    return facts;
}

struct blame *blame_new(const struct profile *profile, const struct blame_rules *rules)
{
    /* A profile of time or of events is about its leaves. */
    if (!profile_is_of_memory(profile))
        return NULL;
    struct paths paths = {0};
    uint32_t *path_of = paths_add_profile(&paths, profile);
    struct path_facts *facts = memory_zeroed(paths.list.count, sizeof(*facts));
    bool is_heap = profile_find_type(profile, "inuse_space") == HEAP_INUSE_SPACE &&
                   profile_find_type(profile, "alloc_space") == HEAP_ALLOC_SPACE;
    for (size_t i = 0; is_heap && i < profile->samples.count; i++) {
        struct path_facts added = facts_of(&profile->samples.items[i]);
        path_facts_add(&facts[path_of[i]], &added);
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
    map_free(&blame->cache->places);
    vector_free(&blame->cache->list);
    free(blame->cache);
    map_free(&blame->allocators);
    wrappers_free(&blame->wrappers);
    free(blame);
}
