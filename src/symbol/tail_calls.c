#include "symbol/tail_calls.h"

#include <unistd.h>

#include "symbol/demangle.h"
#include "util/intern.h"
#include "util/text.h"

enum {
    MOST_JUMPS = 4,   /* In a row. */
    MOST_VISITS = 64, /* Functions searched for one call. */
};

/* The locations that belong between two others, innermost first. */
struct gap {
    uint32_t locations[MOST_JUMPS], count;
};

struct restorer {
    struct profile *profile;
    tail_calls_opener *open;
    void *context;
    struct frame_list frames;
    size_t visits;
    struct map gap_of_pair; /* An index; the first gap is not used. */
    VECTOR(struct gap) gaps;
    VECTOR(uint32_t) stack;
};

/* An ELF address in a module. There is no such code if `binary` is NULL. */
struct code {
    struct binary *binary;
    uint32_t module;
    uint64_t address;
};

/* The functions between a call and the next frame of the stack, outermost first. */
struct chain {
    struct link {
        struct code code;
        bool is_jump; /* Else it is only the function's start, since several jumps could be it. */
    } links[MOST_JUMPS];
    size_t count;
    bool arrives; /* The last is known to jump to the stack's next function. */
};

static struct code code_in(const struct restorer *restorer, uint32_t module, uint64_t address)
{
    const struct profile *profile = restorer->profile;
    return (struct code){
        restorer->open(restorer->context, profile, &profile->modules.items[module]), module,
        address};
}

/* Opening every library of the system for the sake of a name would take too long. */
static bool is_worth_opening(const struct module *module)
{
    return module->path && module->has_bias && !text_starts_with(module->path, "/usr/") &&
           !text_starts_with(module->path, "/lib") && access(module->path, R_OK) == 0;
}

static struct code target_of(const struct restorer *restorer, struct code from,
                             const struct call_site *site)
{
    if (!site->target && !site->symbol)
        return (struct code){0};
    from.address = site->target ?: symbol_table_address(&from.binary->symbols, site->symbol);
    for (uint32_t i = 0; !from.address && i < restorer->profile->modules.count; i++) {
        if (!is_worth_opening(&restorer->profile->modules.items[i]))
            continue;
        from = code_in(restorer, i, 0);
        from.address = symbol_table_address(&from.binary->symbols, site->symbol);
    }
    return from.address ? from : (struct code){0};
}

static struct call_sites sites_around(struct code code)
{
    return code.binary->debug_info ? debug_info_call_sites(code.binary->debug_info, code.address)
                                   : (struct call_sites){0};
}

/* Leaves the frames in the restorer. Returns the one that is not inlined, or NULL. */
static const struct frame *name_code(struct restorer *restorer, struct code code)
{
    restorer->frames.count = 0;
    binary_frames(code.binary, code.address, &restorer->frames);
    return restorer->frames.count ? &restorer->frames.items[restorer->frames.count - 1] : NULL;
}

/* Follows a call towards the function `callee`. Returns false if it cannot lead there. */
static bool follow(struct restorer *restorer, struct code from, const struct call_site *site,
                   const char *callee, struct chain *chain)
{
    chain->arrives = site->symbol && demangle_any(site->symbol) == callee;
    struct code function = chain->arrives ? (struct code){0} : target_of(restorer, from, site);
    const struct frame *frame = function.binary ? name_code(restorer, function) : NULL;
    chain->arrives |= frame && frame->function == callee;
    /* What has no DWARF may jump anywhere. */
    if (chain->arrives || !frame || !frame->file || chain->count == MOST_JUMPS ||
        ++restorer->visits > MOST_VISITS)
        return true;

    struct call_sites sites = sites_around(function);
    struct chain best = {0};
    size_t ways = 0;
    for (size_t i = 0; i < sites.count; i++) {
        if (!sites.items[i].is_tail_call)
            continue;
        struct chain way = *chain;
        way.links[way.count] = (struct link){function, true};
        way.links[way.count++].code.address = sites.items[i].address;
        if (!follow(restorer, function, &sites.items[i], callee, &way) ||
            way.arrives < best.arrives)
            continue;
        ways = way.arrives > best.arrives ? 1 : ways + 1;
        best = way;
    }
    if (ways > 1) {
        best.count = chain->count;
        best.links[best.count++] = (struct link){function, false};
    }
    *chain = ways ? best : *chain;
    return ways;
}

static uint32_t add_location(struct restorer *restorer, struct link link)
{
    const struct module *module = &restorer->profile->modules.items[link.code.module];
    struct frame_list *frames = &restorer->frames;
    name_code(restorer, link.code);
    for (size_t i = 0; i < frames->count; i++) {
        frames->items[i].is_tail_call = true;
        frames->items[i].line = link.is_jump ? frames->items[i].line : 0;
    }
    size_t first = link.is_jump || !frames->count ? 0 : frames->count - 1;
    return profile_add_location(restorer->profile, link.code.module,
                                link.code.address + module->bias, frames->items + first,
                                frames->count - first);
}

/* Between a call and the function of that name, which may be NULL. */
static struct gap find_gap(struct restorer *restorer, const char *name, uint32_t outer)
{
    const struct profile *profile = restorer->profile;
    struct location caller = profile->locations.items[outer];
    struct gap gap = {0};
    if (caller.module == NO_MODULE || !caller.frame_count || !caller.frames->file ||
        !profile->modules.items[caller.module].has_bias)
        return gap;
    struct code call = code_in(restorer, caller.module,
                               caller.address - profile->modules.items[caller.module].bias);
    struct call_sites sites = sites_around(call);
    struct chain chain = {0};
    restorer->visits = 0;
    for (size_t i = 0; i < sites.count && !chain.count; i++)
        if (sites.items[i].address == call.address && !sites.items[i].is_tail_call)
            follow(restorer, call, &sites.items[i], name, &chain);
    while (chain.count)
        gap.locations[gap.count++] = add_location(restorer, chain.links[--chain.count]);
    return gap;
}

/* Stands for the allocator's function that frees, which is on no stack. */
#define FREE_LOCATION UINT32_MAX

static struct gap find_gap_above(struct restorer *restorer, uint32_t inner, uint32_t outer)
{
    if (inner == FREE_LOCATION)
        return find_gap(restorer, intern("free"), outer);
    const struct location callee = restorer->profile->locations.items[inner];
    const char *name = callee.frame_count ? callee.frames[callee.frame_count - 1].function : NULL;
    return callee.module == NO_MODULE ? (struct gap){0} : find_gap(restorer, name, outer);
}

static void push_gap(struct restorer *restorer, uint32_t inner, uint32_t outer)
{
    uint64_t *known = map_at(&restorer->gap_of_pair, (uint64_t)inner << 32 | outer);
    if (!*known) {
        *known = restorer->gaps.count;
        vector_push(&restorer->gaps, find_gap_above(restorer, inner, outer));
    }
    const struct gap *gap = &restorer->gaps.items[*known];
    vector_append(&restorer->stack, gap->locations, gap->count);
}

/* Returns whether there is a longer stack, which is then the restorer's. */
static bool restore(struct restorer *restorer, const uint32_t *stack, size_t depth, bool is_of_free)
{
    restorer->stack.count = 0;
    for (size_t level = 0; level < depth; level++) {
        if (level || is_of_free)
            push_gap(restorer, level ? stack[level - 1] : FREE_LOCATION, stack[level]);
        vector_push(&restorer->stack, stack[level]);
    }
    return restorer->stack.count > depth && restorer->stack.count <= PROFILE_MAX_DEPTH;
}

void tail_calls_restore(struct profile *profile, tail_calls_opener *open, void *context)
{
    struct restorer restorer = {.profile = profile, .open = open, .context = context};
    vector_extend(&restorer.gaps, 1);
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample *sample = &profile->samples.items[i];
        if (restore(&restorer, sample->stack, sample->depth, false))
            profile_set_stack(profile, sample, restorer.stack.items, restorer.stack.count);
        for (struct lead *lead = profile_leads_of(sample); lead; lead = lead->next)
            if (restore(&restorer, lead->stack.locations, lead->stack.depth,
                        lead_is_of_free(lead->kind)))
                lead->stack =
                    (struct lead_stack){arena_copy(&profile->arena, restorer.stack.items,
                                                   restorer.stack.count * sizeof(uint32_t)),
                                        restorer.stack.count};
    }
    map_free(&restorer.gap_of_pair);
    vector_free(&restorer.gaps);
    vector_free(&restorer.stack);
    vector_free(&restorer.frames);
}
