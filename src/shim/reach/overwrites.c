#include "shim/reach/overwrites.h"

#include "shim/base/os.h"
#include "shim/base/seccomp.h"
#include "shim/reach/call_sites.h"
#include "shim/reach/leads.h"
#include "shim/reach/starts.h"

#include <string.h>
#include <sys/uio.h>

enum {
    MOST_WORDS = 32,
    LONGEST_STEP = 512, /* allocations between two looks, after which a block is given up */
    /* A look takes about a microsecond. So many are free, and then one in each period. */
    FREE_LOOKS = 3000,
    LOOK_PERIOD = 200000,
    SHORT_GAP = 64,
    LONG_GAP = 4096,
};

/* Every free reads it, so nothing else that is written shares its cache line. */
const void *overwrites_followed __attribute__((aligned(64)));

static struct {
    uint32_t is_in_use;
    const struct thread_state *follower;
    unsigned site, step, count;
    uint64_t paid_until, random;
    uintptr_t words[MOST_WORDS], fresh[MOST_WORDS];
    uint16_t sites[MOST_WORDS]; /* of the blocks that `words` pointed to */
} state __attribute__((aligned(64)));

static unsigned site_at(uintptr_t address)
{
    const struct block_tag *tag = starts_tag(address);
    return tag ? leads_site_of(__atomic_load_n(&tag->id, __ATOMIC_RELAXED)) : 0;
}

/* A destructor frees the members before their owner, but their tags stay behind. */
static unsigned latest_site_at(uintptr_t address)
{
    uint8_t *byte = address % BLOCK_TABLE_GRANULE || address >> 48 ? NULL : starts_byte(address);
    if (!byte || starts_size(address))
        return site_at(address);
    return leads_site_of(__atomic_load_n(&starts_small_tag(byte, address)->id, __ATOMIC_RELAXED));
}

/* The block may have been freed past the hooks, or by another thread just now, and its page may be
 * gone. An inherited filter might answer process_vm_readv by killing the process. */
static bool copy_safely(const void *block)
{
    const size_t size = state.count * sizeof *state.fresh;
    if (thread_is_programs_only()) {
        const uintptr_t first = (uintptr_t)block, last = first + size - sizeof first;
        return os_is_readable(first) &&
               (first / OS_SMALLEST_PAGE == last / OS_SMALLEST_PAGE || os_is_readable(last)) &&
               memcpy(state.fresh, block, size);
    }
    struct iovec to = {state.fresh, size}, from = {(void *)block, size};
    return !seccomp_has_inherited_filter() &&
           OS_CALL(SYS_process_vm_readv, thread_id(), &to, 1, &from, 1) == (long)size;
}

static void compare(const uintptr_t *words)
{
    for (unsigned i = 0; i < state.count; i++) {
        if (words[i] == state.words[i])
            continue;
        const unsigned place = state.sites[i] ? latest_site_at(words[i]) : 0;
        if (place && site_at(state.words[i]) == state.sites[i])
            leads_stamp(state.words[i], (struct call_event){.kind = EVENT_OVERWRITTEN,
                                                            .place = (uint16_t)place,
                                                            .owner = (uint16_t)state.site,
                                                            .offset = (uint16_t)(8 * i),
                                                            .weight = 1});
        state.words[i] = words[i];
        state.sites[i] = (uint16_t)site_at(words[i]);
    }
}

static void follow(const void *block)
{
    __atomic_store_n(&overwrites_followed, block, __ATOMIC_RELAXED);
}

/* Gaps are random, or a program's cycle could hide one of its blocks for good. */
static void pause_for(unsigned longest)
{
    state.random = state.random * 6364136223846793005UL + 1442695040888963407UL;
    thread_self.blocks_until_look = (int32_t)((state.random >> 33) % longest);
}

static void begin(const void *block)
{
    const uint64_t now = os_now_coarse(), credit = (uint64_t)FREE_LOOKS * LOOK_PERIOD;
    const size_t size = starts_size((uintptr_t)block);
    if (state.paid_until + credit < now)
        state.paid_until = now - credit;
    state.site = size < OS_SMALLEST_PAGE ? site_at((uintptr_t)block) : 0;
    if (!state.site || state.paid_until > now) {
        pause_for(state.site ? LONG_GAP : SHORT_GAP);
        return;
    }
    state.follower = &thread_self;
    state.count = size / 8 < MOST_WORDS ? (unsigned)size / 8 : MOST_WORDS;
    state.step = 1;
    state.paid_until += LOOK_PERIOD;
    memset(state.words, 0, sizeof state.words);
    memset(state.sites, 0, sizeof state.sites);
    __atomic_fetch_add(&call_sites_at(state.site)->followed, 1, __ATOMIC_RELAXED);
    follow(block);
    thread_self.blocks_until_look = 0;
}

static void look_again(const void *block)
{
    state.paid_until += LOOK_PERIOD;
    const bool is_there = copy_safely(block) && site_at((uintptr_t)block) == state.site;
    if (is_there)
        compare(state.fresh);
    /* Other threads look too, which ends the following if its own thread has gone. */
    if (state.follower == &thread_self)
        thread_self.blocks_until_look = (int32_t)state.step / 2;
    state.step *= 2;
    if (!is_there || state.step > 2 * LONGEST_STEP) {
        follow(NULL);
        pause_for(SHORT_GAP);
    }
}

void overwrites_look(const void *new_block)
{
    thread_self.blocks_until_look = LONG_GAP;
    if (thread_self.busy || !thread_claim(&state.is_in_use))
        return;
    const void *block = __atomic_load_n(&overwrites_followed, __ATOMIC_RELAXED);
    if (block)
        look_again(block);
    else
        begin(new_block);
    __atomic_store_n(&state.is_in_use, false, __ATOMIC_RELEASE);
}

void overwrites_end(void)
{
    if (!thread_self.busy && thread_claim(&state.is_in_use)) {
        const void *block = __atomic_load_n(&overwrites_followed, __ATOMIC_RELAXED);
        if (block && state.step > 1 && copy_safely(block))
            compare(state.fresh);
        follow(NULL);
        pause_for(SHORT_GAP);
        __atomic_store_n(&state.is_in_use, false, __ATOMIC_RELEASE);
    } else {
        follow(NULL);
    }
}

void overwrites_reset_after_fork(void)
{
    state.is_in_use = false;
    follow(NULL);
}
