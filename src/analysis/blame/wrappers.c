#include "analysis/blame/wrappers.h"

#include <math.h>

#include "analysis/blame/name_hints.h"
#include "analysis/blame/origin.h"

/* Callers differ if the shares of their bytes that stay live are this far apart, or if one's blocks
 * are all this many times as large as another's. */
#define KEPT_CONTRAST 0.5
#define SIZE_CONTRAST 1.25
#define NEARLY_ALL 0.95

enum {
    MOST_WAYS = 4,    /* A wrapper does one thing; an interpreter's loop also has many callers. */
    LEAST_BLOCKS = 4, /* Fewer say nothing about what a caller usually does. */
};

enum { LINE_OWNS = 1, LINE_WRAPS };

/* Adjacent uses: those of one function, or of one line. */
struct group {
    const struct wrapper_use *uses;
    size_t count;
};

typedef uint64_t frame_key(const struct frame *frame);

static uint64_t function_key(const struct frame *frame)
{
    return map_hash(map_hash((uintptr_t)frame->function) ^ (uintptr_t)frame->parameters) ^
           (uintptr_t)frame->file;
}

static uint64_t line_key(const struct frame *frame)
{
    return map_hash(function_key(frame)) + frame->line;
}

static int by_chain(const void *left, const void *right)
{
    const struct wrapper_use *a = left, *b = right;
    int order = COMPARE(function_key(a->chain), function_key(b->chain));
    for (size_t i = 0; !order && i < WRAPPER_CHAIN; i++)
        order = COMPARE(line_key(&a->chain[i]), line_key(&b->chain[i]));
    return order ?: COMPARE(a->path, b->path);
}

/* Takes from `rest` the leading uses that agree at one level of their chains. */
static struct group take_alike(struct group *rest, size_t level, frame_key *key)
{
    struct group taken = {rest->uses, 0};
    uint64_t wanted = key(&rest->uses->chain[level]);
    while (taken.count < rest->count && key(&rest->uses[taken.count].chain[level]) == wanted)
        taken.count++;
    *rest = (struct group){rest->uses + taken.count, rest->count - taken.count};
    return taken;
}

static bool agree_at(struct group group, size_t level, frame_key *key)
{
    take_alike(&group, level, key);
    return !group.count;
}

void path_facts_add(struct path_facts *sum, const struct path_facts *facts)
{
    sum->live_bytes += facts->live_bytes;
    sum->allocated_bytes += facts->allocated_bytes;
    if (facts->smallest && (!sum->smallest || facts->smallest < sum->smallest))
        sum->smallest = facts->smallest;
    sum->largest = fmax(sum->largest, facts->largest);
}

static struct path_facts sum_of(struct group group)
{
    struct path_facts sum = {0};
    for (size_t i = 0; i < group.count; i++)
        path_facts_add(&sum, &group.uses[i].facts);
    return sum;
}

static double kept_share(struct path_facts facts)
{
    return facts.allocated_bytes > 0 ? facts.live_bytes / facts.allocated_bytes : 1;
}

static enum signature signature_of(const struct wrappers *wrappers, const struct frame *frame)
{
    return wrappers->signature_of ? wrappers->signature_of(wrappers->context, frame)
                                  : SIGNATURE_UNKNOWN;
}

static bool differ_in_freeing(struct group line, size_t level)
{
    double least = 1, most = 0;
    while (line.count) {
        struct path_facts caller = sum_of(take_alike(&line, level, line_key));
        if (caller.allocated_bytes >= LEAST_BLOCKS * caller.largest || caller.live_bytes > 0) {
            least = fmin(least, kept_share(caller));
            most = fmax(most, kept_share(caller));
        }
    }
    return most - least > KEPT_CONTRAST;
}

static bool differ_in_size(struct group line, size_t level)
{
    for (size_t i = 0; i < line.count; i++)
        if (line.uses[i].copies_text)
            return false;
    double largest_floor = 0, smallest_ceiling = INFINITY;
    while (line.count) {
        struct path_facts caller = sum_of(take_alike(&line, level, line_key));
        largest_floor = fmax(largest_floor, caller.smallest);
        smallest_ceiling = fmin(smallest_ceiling, caller.largest ?: INFINITY);
    }
    return largest_floor > SIZE_CONTRAST * smallest_ceiling;
}

/* Whether the size or the freeing of the line's blocks depends on the caller, at the nearest level
 * where its stacks differ. */
static bool callers_decide(const struct wrappers *wrappers, struct group line, bool sizes_count)
{
    for (size_t level = 1; level < line.uses->length; level++) {
        /* Sizes count only between functions: one function's lines may be steps of one task. */
        if (!agree_at(line, level, line_key))
            return differ_in_freeing(line, level) ||
                   (sizes_count && !agree_at(line, level, function_key) &&
                    differ_in_size(line, level));
        if (signature_of(wrappers, &line.uses->chain[level]) == SIGNATURE_NO_POINTER)
            break;
    }
    return false;
}

/* Whether this line's blocks stay though those of the function's other lines get freed. Then the
 * function has dropped a part, and its caller has done nothing wrong. */
static bool is_dropped_part(struct group function, struct group line)
{
    if (kept_share(sum_of(line)) < NEARLY_ALL || !sum_of(line).allocated_bytes)
        return false;
    while (function.count) {
        struct group other = take_alike(&function, 0, line_key);
        if (other.count >= line.count && kept_share(sum_of(other)) < 1 - KEPT_CONTRAST)
            return true;
    }
    return false;
}

static bool allocates_in_many_ways(struct group function)
{
    struct map ways = {0};
    size_t count = 0;
    for (size_t i = 0; i < function.count && count <= MOST_WAYS; i++) {
        const struct wrapper_use *use = &function.uses[i];
        count += !(*map_at(&ways, line_key(use->chain) ^ (uintptr_t)use->callee))++;
    }
    map_free(&ways);
    return count > MOST_WAYS;
}

/* `has_siblings`: the function has one caller, and that is also the only caller of another
 * function. Blaming the caller would hide which of the two allocated, so both the name and the
 * signature must then suggest a wrapper. */
static bool line_wraps(const struct wrappers *wrappers, struct group function, struct group line,
                       bool has_siblings)
{
    const struct frame *frame = line.uses->chain;
    if ((line.uses->length < 2 && line.count == 1) || origin_is_main(frame))
        return false;
    unsigned hints = frame->unresolved ? 0 : name_hints_of(frame->function);
    enum signature signature = signature_of(wrappers, frame);
    if (signature == SIGNATURE_NO_POINTER) /* It can only keep blocks in what the caller owns. */
        return hints & (HINT_HOLDS | HINT_CONSTRUCTS) && callers_decide(wrappers, line, false);
    /* What ends in a tail call can do nothing with the result but return it. */
    if (hints & HINT_IS_ALLOCATOR || (frame->is_tail_call && signature))
        return true;
    bool allocates = hints & HINT_ALLOCATES, like_malloc = signature == SIGNATURE_LIKE_MALLOC;
    if (!allocates && !(hints & HINT_CONSTRUCTS) && allocates_in_many_ways(function))
        return false;
    if (!allocates && !like_malloc && is_dropped_part(function, line))
        return false;
    bool by_name = allocates || hints & HINT_CONSTRUCTS || (hints & HINT_MAKES && signature);
    int signs_needed =
        agree_at(function, 1, function_key) ? 1 + has_siblings + origin_is_main(&frame[1]) : 1;
    /* Sizes are evidence only if the function allocates on no other line. */
    return by_name + like_malloc >= signs_needed ||
           callers_decide(wrappers, line, line.count == function.count);
}

bool wrappers_learn(struct wrappers *wrappers, struct wrapper_uses *uses)
{
    vector_sort(uses, by_chain);
    struct group all = {uses->items, uses->count};
    struct map sole_callees = {0}; /* How many, by their caller. */
    for (struct group rest = all; rest.count;) {
        struct group function = take_alike(&rest, 0, function_key);
        if (function.uses->length > 1 && agree_at(function, 1, function_key) &&
            signature_of(wrappers, function.uses->chain) != SIGNATURE_NO_POINTER)
            ++*map_at(&sole_callees, function_key(&function.uses->chain[1]));
    }
    bool found = false;
    for (struct group rest = all; rest.count;) {
        struct group function = take_alike(&rest, 0, function_key);
        bool has_siblings = map_get(&sole_callees, function_key(&function.uses->chain[1])) > 1;
        for (struct group lines = function; lines.count;) {
            struct group line = take_alike(&lines, 0, line_key);
            uint64_t key = line_key(line.uses->chain);
            if (map_get(&wrappers->lines, key) == LINE_WRAPS)
                continue;
            bool wraps = line_wraps(wrappers, function, line, has_siblings);
            *map_at(&wrappers->lines, key) = wraps ? LINE_WRAPS : LINE_OWNS;
            if (wraps)
                *map_at(&wrappers->functions, function_key(line.uses->chain)) = LINE_WRAPS;
            found |= wraps;
        }
    }
    map_free(&sole_callees);
    return found;
}

/* The function decides for a line that was not judged, as in the other profile of a diff. */
bool wrappers_contain(const struct wrappers *wrappers, const struct frame *frame)
{
    return (map_get(&wrappers->lines, line_key(frame))
                ?: map_get(&wrappers->functions, function_key(frame))) == LINE_WRAPS;
}

bool wrappers_is_allocator(const struct wrappers *wrappers, const struct frame *frame)
{
    const unsigned hints = frame->unresolved ? 0 : name_hints_of(frame->function);
    if (hints & HINT_IS_ALLOCATOR)
        return signature_of(wrappers, frame) != SIGNATURE_NO_POINTER;
    return hints & HINT_ALLOCATES && signature_of(wrappers, frame) == SIGNATURE_LIKE_MALLOC;
}

void wrappers_free(struct wrappers *wrappers)
{
    map_free(&wrappers->lines);
    map_free(&wrappers->functions);
}
