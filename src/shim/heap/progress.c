#include "shim/heap/progress.h"

#include "shim/base/lock.h"
#include "shim/loader/next.h"

#include <string.h>

/* Coz's layout. A cache line each, since every request increments one. */
struct counter {
    size_t count, backoff;
} __attribute__((aligned(64)));

static struct point {
    struct counter own;
    const size_t *count;
    struct record_progress record; /* its count is the one at the start of the run */
} points[RECORD_MAX_PROGRESS_POINTS];

static uint32_t point_count;

static struct point *find_or_add(int kind, const char *name, const size_t *foreign)
{
    for (struct point *point = points; point < points + point_count; point++)
        if (point->record.kind == (uint64_t)kind &&
            strncmp(point->record.name, name, sizeof point->record.name - 1) == 0)
            return point;
    if (point_count == RECORD_MAX_PROGRESS_POINTS)
        return NULL;
    struct point *point = &points[point_count];
    point->count = foreign ? foreign : &point->own.count;
    point->record.kind = (uint64_t)kind;
    emit_string(point->record.name, sizeof point->record.name, "%s", name);
    __atomic_store_n(&point_count, point_count + 1, __ATOMIC_RELEASE);
    return point;
}

void *progress_counter(int kind, const char *name)
{
    void *foreign = next._coz_get_counter ? next._coz_get_counter(kind, name) : NULL;
    if (next._coz_get_counter && !foreign)
        return NULL;
    struct point *point = NULL;
    bool was_busy = thread_enter();
    if (name && kind >= 1 && kind <= 3 && lock_acquire(&lock_tables)) {
        point = find_or_add(kind, name, foreign);
        lock_release(&lock_tables);
    }
    thread_leave(was_busy);
    return foreign ? foreign : point ? &point->own : NULL;
}

uint32_t progress_copy(struct record_progress *out, uint32_t named)
{
    for (uint32_t i = 0; i < point_count; i++) {
        if (i >= named)
            out[i] = points[i].record;
        out[i].count = __atomic_load_n(points[i].count, __ATOMIC_RELAXED) - points[i].record.count;
    }
    return point_count;
}

void progress_reset(void)
{
    for (uint32_t i = 0; i < point_count; i++)
        points[i].record.count = __atomic_load_n(points[i].count, __ATOMIC_RELAXED);
}
