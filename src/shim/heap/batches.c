#include "shim/heap/batches.h"

#include "shim/base/lock.h"
#include "shim/base/run.h"
#include "shim/heap/counters.h"

enum { BATCH_SIZE = 2048, DUE_SIZE = BATCH_SIZE / 2, DUE_STEP = 64, SPARE_SAMPLES = 256 };

struct event {
    struct sample sample;
    uint64_t time;
    bool is_free;
};

/* A ring of events. Its positions and sums of bytes only grow. Each part has a cache line of its
 * own, so that counting does not slow the shard's threads, nor they the counting. */
static struct batch {
    struct lock lock;

    struct { /* Written under the shard's lock. */
        uint32_t end;
        bool is_open;
        uint64_t bytes;
    } OWN_LINE;

    struct { /* Written once for each counting. */
        struct event *events;
        uint32_t counted_end;
        uint64_t counted_bytes;
    } OWN_LINE;

    struct { /* The table lock's alone. */
        uint32_t next, stop;
        uint64_t bytes_so_far;
    } OWN_LINE;
} batches[BLOCKS_SHARDS];

struct batches_limits batches_limits;

/* Those that have ever been open. */
static struct batch *used[BLOCKS_SHARDS];
static uint32_t used_count;

static inline struct batch *enter(uintptr_t address, uint64_t bytes, uint64_t now)
{
    struct batch *batch = &batches[blocks_shard_of(address)];
    if (!__atomic_load_n(&batch->is_open, __ATOMIC_ACQUIRE) ||
        now > __atomic_load_n(&batches_limits.until, __ATOMIC_RELAXED) ||
        !lock_acquire(&batch->lock))
        return NULL;
    uint64_t waiting = batch->bytes - __atomic_load_n(&batch->counted_bytes, __ATOMIC_RELAXED);
    if (__atomic_load_n(&batch->is_open, __ATOMIC_ACQUIRE) &&
        batch->end - __atomic_load_n(&batch->counted_end, __ATOMIC_ACQUIRE) < BATCH_SIZE &&
        waiting + bytes < __atomic_load_n(&batches_limits.bytes, __ATOMIC_RELAXED))
        return batch;
    lock_release(&batch->lock);
    return NULL;
}

static inline struct event *next_event(const struct batch *batch)
{
    /* The line was last read by another thread, and the next lock would wait for it. */
    __builtin_prefetch(&batch->events[(batch->end + 8) % BATCH_SIZE], 1);
    return &batch->events[batch->end % BATCH_SIZE];
}

static inline void commit(struct batch *batch, struct event *event, uint64_t now, bool is_free)
{
    /* The clock may step back a little, and a thread's events must keep their order. */
    event->time = now > thread_self.event_time ? now : thread_self.event_time + 1;
    thread_self.event_time = event->time;
    event->is_free = is_free;
    batch->bytes += event->sample.weight.bytes;
    __atomic_store_n(&batch->end, batch->end + 1, __ATOMIC_RELEASE);
}

static inline enum batch_outcome leave(struct batch *batch)
{
    uint32_t waiting = batch->end - __atomic_load_n(&batch->counted_end, __ATOMIC_RELAXED);
    bool is_due = (waiting >= DUE_SIZE && waiting % DUE_STEP == 0) ||
                  batch->bytes - __atomic_load_n(&batch->counted_bytes, __ATOMIC_RELAXED) >=
                      __atomic_load_n(&batches_limits.bytes, __ATOMIC_RELAXED);
    lock_release(&batch->lock);
    return is_due ? BATCH_DUE : BATCH_ADDED;
}

INLINING enum batch_outcome batches_add(struct sample *sample, uint64_t now)
{
    struct batch *batch = enter(sample->address, sample->weight.bytes, now);
    if (!batch)
        return BATCH_REFUSED;
    if (!blocks_has_room(sample->address) || blocks_holds(sample->address)) {
        lock_release(&batch->lock);
        return BATCH_REFUSED;
    }
    struct event *event = next_event(batch);
    sample->birth = run_elapsed(now);
    event->sample = *sample;
    commit(batch, event, now, false);
    blocks_put(sample);
    return leave(batch);
}

INLINING enum batch_outcome batches_remove(const void *block, enum record_kind kind, uint64_t now)
{
    struct batch *batch = enter((uintptr_t)block, 0, now);
    if (!batch)
        return BATCH_REFUSED;
    struct event *event = next_event(batch);
    if (blocks_take_in_shard(block, kind, &event->sample))
        commit(batch, event, now, true);
    bool is_watched = blocks_holds((uintptr_t)block);
    enum batch_outcome outcome = leave(batch);
    return is_watched ? BATCH_REFUSED : outcome;
}

bool batches_detach(const void *block, struct detached_sample *out)
{
    struct batch *batch = enter((uintptr_t)block, 0, 0);
    if (!batch)
        return false;
    bool found = blocks_take_in_shard(block, RECORD_MALLOC, &out->sample);
    out->generation = run.generation;
    lock_release(&batch->lock);
    return found;
}

enum batch_outcome batches_end(const struct detached_sample *detached, uint64_t now)
{
    struct batch *batch = enter(detached->sample.address, 0, now);
    if (!batch)
        return BATCH_REFUSED;
    struct event *event = next_event(batch);
    event->sample = detached->sample;
    if (detached->generation == run.generation)
        commit(batch, event, now, true);
    return leave(batch);
}

static const struct event *first_event(const struct batch *batch)
{
    return &batch->events[batch->next % BATCH_SIZE];
}

/* A fork may cut this short, so it errs towards counting a block as live. */
static void count_first(struct batch *batch)
{
    const struct event *event = first_event(batch);
    uint32_t after = batch->next + 1;
    __builtin_prefetch(&batch->events[(after + 16) % BATCH_SIZE]);
    batch->bytes_so_far += event->sample.weight.bytes;
    if (event->is_free) {
        __atomic_store_n(&batch->next, after, __ATOMIC_RELAXED);
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        counters_remove(&event->sample, run_elapsed(event->time));
    } else {
        counters_add(&event->sample);
        __atomic_store_n(&batch->next, after, __ATOMIC_RELEASE);
    }
}

/* The batches with events to count, in a binary heap with the earliest on top. */
static struct queued {
    uint64_t time;
    struct batch *batch;
} queue[BLOCKS_SHARDS] OWN_LINE;

static void sift_down(uint32_t place, uint32_t count)
{
    struct queued moved = queue[place];
    for (uint32_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && queue[child + 1].time < queue[child].time;
        if (queue[child].time >= moved.time)
            break;
        queue[place] = queue[child];
    }
    queue[place] = moved;
}

/* Threads go on adding events meanwhile. So a first pass picks the time up to which to count, and a
 * second finds every event up to that time. */
static uint32_t fill_queue(void)
{
    uint64_t moment = 0;
    for (uint32_t i = 0; i < used_count; i++) {
        struct batch *batch = used[i];
        batch->stop = __atomic_load_n(&batch->end, __ATOMIC_ACQUIRE);
        uint64_t time =
            batch->stop != batch->next ? batch->events[(batch->stop - 1) % BATCH_SIZE].time : 0;
        moment = time > moment ? time : moment;
    }
    uint32_t count = 0;
    for (uint32_t i = 0; moment && i < used_count; i++) {
        struct batch *batch = used[i];
        uint32_t end = __atomic_load_n(&batch->end, __ATOMIC_ACQUIRE);
        while (batch->stop != end && batch->events[batch->stop % BATCH_SIZE].time <= moment)
            batch->stop++;
        if (batch->stop != batch->next)
            queue[count++] = (struct queued){first_event(batch)->time, batch};
    }
    for (uint32_t place = count / 2; place-- > 0;)
        sift_down(place, count);
    return count;
}

static void show_counted(struct batch *batch)
{
    __atomic_store_n(&batch->counted_bytes, batch->bytes_so_far, __ATOMIC_RELAXED);
    __atomic_store_n(&batch->counted_end, batch->next, __ATOMIC_RELEASE);
}

INLINING void batches_count(void)
{
    for (uint32_t count = fill_queue(); count; sift_down(0, count)) {
        struct batch *batch = queue[0].batch;
        count_first(batch);
        if (batch->next != batch->stop) {
            queue[0].time = first_event(batch)->time;
        } else {
            show_counted(batch);
            queue[0] = queue[--count];
        }
    }
}

static void set_open(struct batch *batch, bool is_open)
{
    __atomic_store_n(&batch->is_open, is_open, __ATOMIC_RELEASE);
    __atomic_store_n(&batches_limits.open_count, batches_limits.open_count + (is_open ? 1 : -1U),
                     __ATOMIC_RELAXED);
}

static bool close_batch(struct batch *batch)
{
    if (!batch->is_open)
        return true;
    if (!lock_acquire(&batch->lock))
        return false;
    set_open(batch, false);
    lock_release(&batch->lock);
    return true;
}

bool batches_close(uintptr_t address)
{
    if (!batches_are_used())
        return true;
    bool is_closed = close_batch(&batches[blocks_shard_of(address)]);
    batches_count();
    return is_closed;
}

bool batches_close_all(void)
{
    for (uint32_t i = 0; i < used_count; i++)
        close_batch(used[i]);
    batches_count();
    return !batches_are_used();
}

bool batches_have_been_used(void)
{
    return used_count;
}

void batches_open(uintptr_t address)
{
    static bool is_limited;
    struct batch *batch = &batches[blocks_shard_of(address)];
    if (!batch->events && !(is_limited = is_limited || os_memory_limit() != UINT64_MAX) &&
        (batch->events = os_map(BATCH_SIZE * sizeof *batch->events))) {
        batch->lock = LOCK_OF_SHARD;
        used[used_count] = batch;
        __atomic_store_n(&used_count, used_count + 1, __ATOMIC_RELEASE);
    }
    if (batch->events && !batch->is_open && blocks_reserve(address, SPARE_SAMPLES))
        set_open(batch, true);
}

void batches_allow(uint64_t bytes, uint64_t until)
{
    __atomic_store_n(&batches_limits.bytes, bytes / (batches_limits.open_count ?: 1),
                     __ATOMIC_RELAXED);
    __atomic_store_n(&batches_limits.until, until, __ATOMIC_RELAXED);
}

bool batches_reset_after_fork(void)
{
    bool was_changing = false;
    /* In a signal handler, this very thread may be in a shard, and will go on with it. */
    if (!used_count || lock_is_mine(&LOCK_OF_SHARD))
        return false;
    for (struct batch *batch = batches; batch < batches + BLOCKS_SHARDS; batch++) {
        was_changing |= lock_reset_after_fork(&batch->lock);
        if (batch->events) {
            batch->is_open = false;
            show_counted(batch);
        }
    }
    batches_limits.open_count = 0;
    return was_changing;
}
