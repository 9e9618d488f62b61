#include "shim/heap/sites.h"

#include "shim/base/lock.h"
#include "shim/base/tuning.h"
#include "shim/stack/stacks.h"

#include <string.h>

struct site {
    uint64_t key;
    uint32_t copied_in, copy; /* the freeze in which it was last copied, and the copy's id */
    struct record_site record;
};

/* Each fallback may fill the table to this many hundredths of the budget. Short stacks are few, so
 * the last has no limit. */
static const struct {
    unsigned frames, fill;
} FALLBACKS[] = {{12, 85}, {4, 95}, {1, 100}, {0, 0}};
enum { CROWDED_FILL = 15, WHOLE_STACK_FILL = 70, LONGEST_FALLBACK = 12 };

POOL_DEFINE(sites, struct site, 8, 1U << 23);
POOL_DEFINE(copies, struct record_site, 8, 1U << 23);
static struct key_index site_index;

/* `check` is the key XOR the id, so that one which a fork left half written matches nothing. */
enum { ALIAS_BITS = 12 };
static struct alias {
    uint64_t check;
    uint32_t id;
} aliases[1 << ALIAS_BITS];

static uint32_t freeze_number;
static uint32_t frozen_first, frozen_count; /* the sites that the snapshot has yet to read */

static struct site *site_at(uint32_t id)
{
    return pool_at(&sites, id);
}

static bool is_filled(uint64_t budget, unsigned hundredths)
{
    uint64_t used = stacks_bytes_used() +
                    (uint64_t)*sites.count * (sizeof(struct site) + KEY_INDEX_BYTES_PER_ITEM);
    return hundredths && used >= budget / 100 * hundredths;
}

static uint64_t key_of(const struct unwind_stack *stack, enum record_kind kind, uint16_t thread)
{
    return key_mix(unwind_key(stack), (uint64_t)thread << 16 | (uint64_t)kind << 8 | stack->cut);
}

static uint32_t find_or_add(const struct unwind_stack *stack, enum record_kind kind,
                            uint16_t thread, uint64_t budget, unsigned fill)
{
    INVARIANT(lock_is_mine(&lock_tables));
    uint64_t key = key_of(stack, kind, thread);
    uint32_t id = key_index_find(&site_index, &sites, key), leaf;
    if (id || is_filled(budget, fill) || !stacks_add(stack->frames, stack->count, &leaf))
        return id;
    struct site *site = key_index_prepare(&site_index, &sites);
    if (!site)
        return 0;
    *site = (struct site){
        .key = key,
        .record = {
            .node = leaf, .thread = thread, .kind = (uint8_t)kind, .cut = (uint8_t)stack->cut}};
    return key_index_commit(&site_index, &sites);
}

/* The innermost `wanted` frames, as a stack of their own. */
static struct unwind_stack shorten(const struct unwind_stack *stack, unsigned wanted)
{
    static struct unwind_frame frames[LONGEST_FALLBACK];
    unsigned first = stack->count, count = 0;
    while (first > 0 && wanted > 0)
        wanted -= !stack->frames[--first].rule.is_hidden;
    for (uint64_t key = UNWIND_ROOT_KEY; first < stack->count; first++) {
        if (stack->frames[first].rule.is_hidden)
            continue;
        frames[count] = stack->frames[first];
        key = frames[count].key = unwind_extend_key(key, &frames[count]);
        count++;
    }
    return (struct unwind_stack){frames, count, RECORD_CUT_TABLE};
}

static __attribute__((noinline)) uint32_t add_or_shorten(const struct unwind_stack *stack,
                                                         enum record_kind kind, uint16_t thread,
                                                         uint64_t budget)
{
    uint32_t id = find_or_add(stack, kind, thread, budget, WHOLE_STACK_FILL);
    for (size_t i = 0; !id && i < sizeof FALLBACKS / sizeof *FALLBACKS; i++) {
        struct unwind_stack shorter = shorten(stack, FALLBACKS[i].frames);
        id = find_or_add(&shorter, kind, 0, budget, FALLBACKS[i].fill);
    }
    return id;
}

INLINED uint32_t sites_find(const struct unwind_stack *stack, enum record_kind kind,
                            uint16_t thread, uint64_t budget)
{
    return key_index_find(&site_index, &sites, key_of(stack, kind, thread))
               ?: add_or_shorten(stack, kind, thread, budget);
}

uint32_t sites_recall(uint64_t key)
{
    const struct alias *alias = &aliases[key >> (64 - ALIAS_BITS)];
    return (alias->check ^ alias->id) == key ? alias->id : 0;
}

void sites_remember(uint64_t key, uint32_t id)
{
    aliases[key >> (64 - ALIAS_BITS)] = (struct alias){key ^ id, id};
}

bool sites_are_crowded(uint64_t budget)
{
    return is_filled(budget, CROWDED_FILL);
}

uint32_t sites_count(void)
{
    return pool_count(&sites);
}

const struct record_site *sites_at(uint32_t id)
{
    return &site_at(id)->record;
}

static RARE void keep_frozen_copy(struct site *site)
{
    struct record_site *copy = pool_prepare(&copies);
    /* With no memory for the copy, the snapshot shows this site a moment late. */
    if (copy) {
        *copy = site->record;
        site->copy = pool_commit(&copies);
        site->copied_in = freeze_number;
    }
}

INLINED struct record_site *sites_edit(uint32_t id)
{
    struct site *site = site_at(id);
    if (id - frozen_first < frozen_count && site->copied_in != freeze_number)
        keep_frozen_copy(site);
    return &site->record;
}

void sites_clear(void)
{
    for (uint32_t id = 1; id <= *sites.count; id++) {
        struct record_site *site = &site_at(id)->record;
        *site = (struct record_site){
            .node = site->node, .thread = site->thread, .kind = site->kind, .cut = site->cut};
    }
}

void sites_freeze(void)
{
    freeze_number++;
    frozen_first = 1;
    frozen_count = *sites.count;
}

void sites_read_frozen(uint32_t first, uint32_t count, struct record_site *out)
{
    for (uint32_t id = first; id < first + count; id++) {
        const struct site *site = site_at(id);
        const void *from =
            site->copied_in == freeze_number ? pool_at(&copies, site->copy) : &site->record;
        memcpy(out++, from, sizeof *out);
    }
    frozen_count -= first + count - frozen_first;
    frozen_first = first + count;
}

void sites_prefetch(uint32_t first, uint32_t count)
{
    for (uint32_t id = first; id < first + count; id++)
        for (size_t offset = 0; offset < sizeof(struct site); offset += 64)
            __builtin_prefetch((const char *)site_at(id) + offset);
}

void sites_thaw(bool has_lock)
{
    frozen_count = 0;
    if (has_lock)
        pool_release(&copies);
}

void sites_repair(void)
{
    stacks_repair();
    key_index_repair(&site_index, &sites);
}

void sites_release(void)
{
    memset(aliases, 0, sizeof aliases);
    key_index_release(&site_index, &sites);
    stacks_release();
}
