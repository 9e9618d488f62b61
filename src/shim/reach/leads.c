#include "shim/reach/leads.h"

#include "shim/base/key_index.h"
#include "shim/base/lock.h"
#include "shim/base/seccomp.h"
#include "shim/reach/call_sites.h"
#include "shim/reach/starts.h"

#include <string.h>
#include <sys/uio.h>

enum {
    MOST_WORDS = 128, /* that are searched for pointers */
    /* After so many examined frees, a site's share of them halves or doubles if they took less or
     * more than these times. */
    REVIEW_FREES = 64,
    SHORTEST_REVIEW = 40000000,
    LONGEST_REVIEW = 160000000,
};

uint8_t leads_skipped[CALL_TAG_LIMIT];

POOL_DEFINE(stamps, struct call_event, 9, CALL_TAG_LIMIT - CALL_SITE_LIMIT);
POOL_DEFINE(frees, struct call_event, 9, CALL_TAG_LIMIT);
static struct key_index stamp_index = {.has_unlocked_readers = true},
                        free_index = {.has_unlocked_readers = true};

/* Adds the event to those like it, and returns their id; or 0 if there is no room. */
static uint32_t count_event(struct key_index *index, const struct pool *pool,
                            const struct call_event *event)
{
    uint64_t key =
        key_mix(key_mix(event->kind + 1, (uint64_t)event->count << 16 | event->offset),
                (uint64_t)event->site << 32 | (uint64_t)event->place << 16 | event->owner);
    for (unsigned i = 0; i < CALL_EVENT_RISES && event->rises[i]; i++)
        key = key_mix(key, event->rises[i]);
    uint32_t id = key_index_find(index, pool, key);
    if (!id && pool_count(pool) + 1 < pool->max_chunks << pool->chunk_shift) {
        const bool was_busy = thread_enter();
        if (!was_busy && lock_acquire(&lock_tables)) {
            id = key_index_find(index, pool, key);
            struct call_event *added = id ? NULL : key_index_prepare(index, pool);
            if (added) {
                *added = *event;
                added->key = key;
                added->weight = 0;
                id = key_index_commit(index, pool);
            }
            lock_release(&lock_tables);
        }
        thread_leave(was_busy);
    }
    if (id) {
        struct call_event *counted = pool_at(pool, id);
        __atomic_fetch_add(&counted->seen, 1, __ATOMIC_RELAXED);
        __atomic_fetch_add(&counted->weight, event->weight, __ATOMIC_RELAXED);
    }
    return id;
}

/* Or NULL. */
static struct call_event *stamp_of(unsigned tag)
{
    const bool is_stamp = tag > CALL_SITE_LIMIT && tag - CALL_SITE_LIMIT <= pool_count(&stamps);
    return is_stamp ? pool_at(&stamps, tag - CALL_SITE_LIMIT) : NULL;
}

unsigned leads_site_of(unsigned tag)
{
    const struct call_event *stamp = stamp_of(tag);
    return stamp ? stamp->site : tag <= pool_count(call_sites_pool()) ? tag : 0;
}

unsigned leads_site_at(uintptr_t address)
{
    const struct block_tag *tag = starts_tag(address);
    return tag ? leads_site_of(__atomic_load_n(&tag->id, __ATOMIC_RELAXED)) : 0;
}

unsigned leads_latest_site_at(uintptr_t address)
{
    uint8_t *byte = address % BLOCK_TABLE_GRANULE || address >> 48 ? NULL : starts_byte(address);
    if (!byte || starts_size(address))
        return leads_site_at(address);
    return leads_site_of(__atomic_load_n(&starts_small_tag(byte, address)->id, __ATOMIC_RELAXED));
}

bool leads_is_stamped(uintptr_t address, unsigned site)
{
    const struct block_tag *tag = starts_tag(address);
    const struct call_event *stamp =
        tag ? stamp_of(__atomic_load_n(&tag->id, __ATOMIC_RELAXED)) : NULL;
    return stamp && stamp->site == site;
}

/* The block may have been freed past the hooks, or by another thread just now, and its page may be
 * gone. An inherited filter might answer process_vm_readv by killing the process. */
bool leads_copy(void *to, const void *from, size_t size)
{
    if (thread_is_programs_only()) {
        const uintptr_t first = (uintptr_t)from & -8UL, last = ((uintptr_t)from + size - 1) & -8UL;
        return os_is_readable(first) &&
               (first / OS_SMALLEST_PAGE == last / OS_SMALLEST_PAGE || os_is_readable(last)) &&
               memcpy(to, from, size);
    }
    const struct iovec target = {to, size}, source = {(void *)from, size};
    return !seccomp_has_inherited_filter() &&
           OS_CALL(SYS_process_vm_readv, thread_id(), &target, 1, &source, 1) == (long)size;
}

unsigned leads_outlive(unsigned tag)
{
    struct call_event *stamp = stamp_of(tag);
    if (stamp)
        __atomic_fetch_add(&stamp->outlived, 1, __ATOMIC_RELAXED);
    return leads_site_of(tag);
}

void leads_stamp(uintptr_t address, struct call_event event)
{
    struct block_tag *tag = starts_tag(address);
    uint16_t old = tag ? __atomic_load_n(&tag->id, __ATOMIC_RELAXED) : 0;
    if (!(event.site = (uint16_t)leads_site_of(old)))
        return;
    /* A neighbour that leaves a list tells less than whatever has stamped the block before, and
     * nothing tells more than its count. */
    if (old != event.site && event.kind != EVENT_COUNT_RAISED &&
        (event.kind == EVENT_MARKED || stamp_of(old)->kind == EVENT_COUNT_RAISED ||
         call_sites_are_alike(call_sites_at(event.site), call_sites_at(event.owner))))
        return;
    const uint32_t id = count_event(&stamp_index, &stamps, &event);
    /* Another thread may have freed the block meanwhile, and been given its address again. */
    if (id)
        __atomic_compare_exchange_n(&tag->id, &old, (uint16_t)(CALL_SITE_LIMIT + id), false,
                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

void leads_note(struct call_event event)
{
    count_event(&free_index, &frees, &event);
}

/* Whether the function that frees an owner also led to the other free. Frames that both begin with
 * are a wrapper of free. The next is in that function, unless it ended in a tail call. */
static bool is_one_destructor(const struct call_stack *owners, const struct call_stack *other)
{
    unsigned first = 0;
    while (first < owners->count && first < other->count &&
           owners->addresses[first] == other->addresses[first])
        first++;
    for (unsigned i = first; i < first + 2 && i < owners->count; i++)
        for (unsigned j = first; j < other->count; j++)
            if (owners->addresses[i] == other->addresses[j])
                return true;
    return first + 1 >= owners->count;
}

/* A queue keeps the pointers that were taken from it. If most of its slots point to blocks that
 * were freed elsewhere, then being pointed to by it does not set a leaked block apart. */
static bool has_stale_slots(const uintptr_t *words, size_t count, unsigned place)
{
    const struct tagged_site *last = NULL;
    unsigned pointers = 0, stale = 0;
    bool is_array = false;
    for (size_t i = 0; i < count; i++) {
        const unsigned id = leads_latest_site_at(words[i]);
        pointers += id != 0;
        if (!id || starts_size(words[i]))
            continue;
        const struct tagged_site *site = call_sites_at(id);
        const unsigned freed_at = __atomic_load_n(&site->freed_at, __ATOMIC_RELAXED);
        if (!freed_at ||
            is_one_destructor(&call_sites_at(place)->stack, &call_sites_at(freed_at)->stack))
            continue;
        is_array |= last && call_sites_are_alike(last, site);
        last = site;
        stale++;
    }
    return is_array && 2 * stale > pointers;
}

static void review(unsigned id, unsigned examined_phases)
{
    const uint64_t now = os_now(), time = now - __atomic_exchange_n(&call_sites_at(id)->reviewed,
                                                                    now, __ATOMIC_RELAXED);
    if (time < SHORTEST_REVIEW && examined_phases > 1)
        examined_phases /= 2;
    else if (time > LONGEST_REVIEW && examined_phases < LEADS_PHASES)
        examined_phases *= 2;
    __atomic_store_n(&leads_skipped[id], (uint8_t)(LEADS_PHASES - examined_phases),
                     __ATOMIC_RELAXED);
}

void leads_examine(const void *block, size_t size, unsigned site, unsigned place)
{
    struct tagged_site *record = call_sites_at(site);
    const unsigned phases = LEADS_PHASES - __atomic_load_n(&leads_skipped[site], __ATOMIC_RELAXED);
    const uint64_t weight = LEADS_PHASES / phases;
    __atomic_fetch_add(&record->freed, weight, __ATOMIC_RELAXED);
    if (__atomic_fetch_add(&record->examined, 1, __ATOMIC_RELAXED) % REVIEW_FREES == 0)
        review(site, phases);
    if (!place)
        return;
    __atomic_store_n(&record->freed_at, (uint16_t)place, __ATOMIC_RELAXED);
    leads_note((struct call_event){.kind = EVENT_OTHERS_FREED,
                                   .site = (uint16_t)site,
                                   .place = (uint16_t)place,
                                   .weight = weight});

    /* The program may have protected any whole page of the block. */
    const size_t before_page = -(uintptr_t)block % OS_SMALLEST_PAGE;
    size_t count = (size < before_page + OS_SMALLEST_PAGE ? size : before_page) / 8, first = 0;
    count = count < MOST_WORDS ? count : MOST_WORDS;
    const uintptr_t *words = block;
    while (first < count && (words[first] < OS_SMALLEST_PAGE || !starts_tag(words[first])))
        first++;
    if (first == count || has_stale_slots(words, count, place))
        return;
    for (size_t i = first; i < count; i++)
        if (words[i] >= OS_SMALLEST_PAGE)
            leads_stamp(words[i], (struct call_event){.kind = EVENT_OWNER_FREED,
                                                      .place = (uint16_t)place,
                                                      .owner = (uint16_t)site,
                                                      .offset = (uint16_t)(8 * i),
                                                      .weight = weight});
}

const struct pool *leads_stamps(void)
{
    return &stamps;
}

const struct pool *leads_frees(void)
{
    return &frees;
}

void leads_repair(void)
{
    if (stamp_index.slots)
        key_index_repair(&stamp_index, &stamps);
    if (free_index.slots)
        key_index_repair(&free_index, &frees);
}
