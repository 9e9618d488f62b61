#include "shim/reach/overwrites.h"

#include "shim/base/os.h"
#include "shim/reach/call_sites.h"
#include "shim/reach/leads.h"
#include "shim/reach/starts.h"

#include <string.h>

enum {
    MOST_WORDS = 32,
    LAST_STEP = 1024, /* twice the most allocations between two looks */
    /* A look takes about a microsecond. So many are free, and then one in each period. */
    FREE_LOOKS = 8000,
    LOOK_PERIOD = 200000,
    SHORT_GAP = 64,
    LONG_GAP = 4096,
    PARKED_BITS = 7,
    EVICTION_ODDS = 16, /* so that blocks which live for seconds stay parked */
};

/* Every free reads it, so nothing else that is written shares its cache line. */
const void *overwrites_followed __attribute__((aligned(64)));

/* A block as it was last seen. */
struct sight {
    const void *block;
    unsigned site, count;
    uintptr_t words[MOST_WORDS];
    uint16_t sites[MOST_WORDS]; /* of the blocks that `words` pointed to */
};

static struct {
    uint32_t is_in_use;
    const struct thread_state *follower;
    unsigned step;
    uint64_t paid_until, random;
    uintptr_t newest; /* the block that was being allocated at the last look */
    uintptr_t fresh[MOST_WORDS];
    struct sight seen, parked[1 << PARKED_BITS];
} state __attribute__((aligned(64)));

static bool copy_safely(const void *block)
{
    return leads_copy(state.fresh, block, state.seen.count * sizeof *state.fresh);
}

static struct call_event event_at(enum call_event_kind kind, const struct sight *owner,
                                  unsigned word, unsigned place)
{
    return (struct call_event){.kind = (uint16_t)kind,
                               .site = (uint16_t)place,
                               .place = (uint16_t)place,
                               .owner = (uint16_t)owner->site,
                               .offset = (uint16_t)(8 * word),
                               .weight = 1};
}

/* The program cannot have stored `new_block` yet. `site` is that of the block at `word`. */
static bool is_dangling(const struct sight *owner, unsigned i, uintptr_t word, unsigned site,
                        uintptr_t new_block)
{
    return site && (word == new_block || (word == owner->words[i] && site != owner->sites[i]));
}

/* An array that closes a gap overwrites a pointer too, but not with a new value. Its words were
 * there before, or are still being filled from one call site. */
static bool has_shifted(const struct sight *seen, const uintptr_t *words, unsigned i, unsigned site)
{
    for (unsigned other = 0; other < seen->count; other++)
        if (seen->words[other] == words[i] || words[other] == seen->words[i])
            return true;
    return site == seen->sites[i] && i + 1 < seen->count && words[i + 1] != seen->words[i + 1] &&
           leads_latest_site_at(words[i + 1]);
}

static void compare(uintptr_t new_block)
{
    struct sight *seen = &state.seen;
    const uintptr_t *words = state.fresh;
    for (unsigned i = 0; i < seen->count; i++) {
        const unsigned site = words[i] < OS_SMALLEST_PAGE ? 0 : leads_site_at(words[i]);
        if (is_dangling(seen, i, words[i], site, new_block))
            leads_note(event_at(EVENT_REUSED, seen, i, site));
        else if (site && words[i] == state.newest && words[i] != seen->words[i])
            leads_note(event_at(EVENT_STORED, seen, i, site));
        /* A destructor frees the members before their owner. */
        const unsigned place =
            seen->sites[i] && words[i] != seen->words[i] ? leads_latest_site_at(words[i]) : 0;
        if (place && leads_site_at(seen->words[i]) == seen->sites[i] &&
            !has_shifted(seen, words, i, place))
            leads_stamp(seen->words[i], event_at(EVENT_OVERWRITTEN, seen, i, place));
        seen->sites[i] = (uint16_t)site;
    }
    memcpy(seen->words, words, seen->count * sizeof *words);
    state.newest = new_block;
}

static void follow(const void *block)
{
    __atomic_store_n(&overwrites_followed, block, __ATOMIC_RELAXED);
}

static unsigned random_below(unsigned limit)
{
    state.random = state.random * 6364136223846793005UL + 1442695040888963407UL;
    return (unsigned)(state.random >> 33) % limit;
}

/* Gaps are random, or a program's cycle could hide one of its blocks for good. */
static void pause_for(unsigned longest)
{
    thread_self.blocks_until_look = (int32_t)random_below(longest);
}

static void begin(const void *block, unsigned site)
{
    const uint64_t now = os_now_coarse(), credit = (uint64_t)FREE_LOOKS * LOOK_PERIOD;
    const size_t size = starts_size((uintptr_t)block);
    if (state.paid_until + credit < now)
        state.paid_until = now - credit;
    const bool is_fit = site && size < OS_SMALLEST_PAGE;
    if (!is_fit || state.paid_until > now) {
        pause_for(is_fit ? LONG_GAP : SHORT_GAP);
        return;
    }
    state.follower = &thread_self;
    state.seen = (struct sight){block, site,
                                .count = size / 8 < MOST_WORDS ? (unsigned)size / 8 : MOST_WORDS};
    state.step = 1;
    state.newest = 0;
    state.paid_until += LOOK_PERIOD;
    __atomic_fetch_add(&call_sites_at(site)->followed, 1, __ATOMIC_RELAXED);
    follow(block);
    thread_self.blocks_until_look = 0;
}

static struct sight *parking_of(const void *block)
{
    return &state.parked[(uintptr_t)block * 0x9e3779b97f4a7c15UL >> (64 - PARKED_BITS)];
}

static void park(void)
{
    struct sight *place = parking_of(state.seen.block);
    if (place->block && random_below(EVICTION_ODDS))
        return;
    place->site = state.seen.site;
    place->count = state.seen.count;
    memcpy(place->words, state.seen.words, sizeof place->words);
    memcpy(place->sites, state.seen.sites, sizeof place->sites);
    __atomic_store_n(&place->block, state.seen.block, __ATOMIC_RELAXED);
    leads_stamp((uintptr_t)state.seen.block, (struct call_event){.kind = EVENT_MARKED});
}

static void look_again(const void *block, const void *new_block)
{
    state.paid_until += LOOK_PERIOD;
    const bool is_there = copy_safely(block) && leads_site_at((uintptr_t)block) == state.seen.site;
    if (is_there)
        compare((uintptr_t)new_block);
    /* Other threads look too, which ends the following if its own thread has gone. */
    if (state.follower == &thread_self)
        pause_for(state.step / 2 + 1);
    state.step *= 2;
    if (is_there && state.step <= LAST_STEP)
        return;
    if (is_there)
        park();
    follow(NULL);
    pause_for(SHORT_GAP);
}

void overwrites_look(const void *new_block)
{
    thread_self.blocks_until_look = LONG_GAP;
    if (thread_self.busy || !thread_claim(&state.is_in_use))
        return;
    const void *block = __atomic_load_n(&overwrites_followed, __ATOMIC_RELAXED);
    const unsigned site = leads_site_at((uintptr_t)new_block);
    /* Only realloc returns a block that has not been cleared. */
    const uintptr_t *first = new_block;
    if (site && (first[0] || first[1]))
        __atomic_store_n(&call_sites_at(site)->resizes, true, __ATOMIC_RELAXED);
    if (block)
        look_again(block, new_block);
    else
        begin(new_block, site);
    __atomic_store_n(&state.is_in_use, false, __ATOMIC_RELEASE);
}

static void end(bool is_resized)
{
    if (!thread_self.busy && thread_claim(&state.is_in_use)) {
        const void *block = __atomic_load_n(&overwrites_followed, __ATOMIC_RELAXED);
        if (block && state.step > 1 && copy_safely(block))
            compare(0);
        /* Followed blocks stand for those that are freed or left, and this one is neither. */
        if (block && is_resized)
            __atomic_fetch_sub(&call_sites_at(state.seen.site)->followed, 1, __ATOMIC_RELAXED);
        follow(NULL);
        pause_for(SHORT_GAP);
        __atomic_store_n(&state.is_in_use, false, __ATOMIC_RELEASE);
    } else {
        follow(NULL);
    }
}

void overwrites_end(void)
{
    end(true);
}

void overwrites_end_at_free(void)
{
    end(false);
}

void overwrites_unpark(const void *block, size_t size, unsigned site)
{
    struct sight *parked = parking_of(block);
    if (__atomic_load_n(&parked->block, __ATOMIC_RELAXED) != block || thread_self.busy ||
        !thread_claim(&state.is_in_use))
        return;
    const uintptr_t *words = block;
    if (parked->block == block && parked->site == site) {
        for (unsigned i = 0; i < parked->count && i < size / 8; i++) {
            const unsigned target = leads_site_at(parked->words[i]);
            if (is_dangling(parked, i, words[i], target, 0))
                leads_note(event_at(EVENT_REUSED, parked, i, target));
        }
    }
    __atomic_store_n(&parked->block, NULL, __ATOMIC_RELAXED);
    __atomic_store_n(&state.is_in_use, false, __ATOMIC_RELEASE);
}

void overwrites_reset_after_fork(void)
{
    state.is_in_use = false;
    follow(NULL);
}
