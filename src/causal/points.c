#include "causal/points.h"

#include "shim/base/os.h"

#include <string.h>

enum { NAMING_WAIT = 1000000, MOST_NAMING_WAITS = 1000 };

/* A bit for each latency point that this thread has asked for. */
static __thread uint64_t carried __attribute__((tls_model("initial-exec")));

static struct causal_point *find_or_add(bool is_latency, const char *name)
{
    for (unsigned i = 0; i < CAUSAL_MAX_POINTS; i++) {
        struct causal_point *point = &region->points[i];
        uint32_t state = CAUSAL_UNUSED;
        if (__atomic_compare_exchange_n(&point->state, &state, CAUSAL_BEING_NAMED, false,
                                        __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE)) {
            point->is_latency = is_latency;
            emit_string(point->name, sizeof point->name, "%s", name);
            CAUSAL_STORE(point->state, CAUSAL_READY);
            __atomic_fetch_or(&region->latency_points, (uint64_t)is_latency << i, __ATOMIC_RELEASE);
        }
        /* The process that is naming it may have been killed. */
        for (int wait = 0; wait < MOST_NAMING_WAITS && CAUSAL_LOAD(point->state) != CAUSAL_READY;
             wait++)
            os_wait(&point->state, CAUSAL_BEING_NAMED, NAMING_WAIT);
        if (point->is_latency == is_latency &&
            strncmp(point->name, name, sizeof point->name - 1) == 0)
            return point;
    }
    CAUSAL_ADD(region->refused_points, 1);
    return NULL;
}

struct causal_counter *points_counter(int kind, const char *name)
{
    if (!name || kind < CAUSAL_THROUGHPUT || kind > CAUSAL_END)
        return NULL;
    struct causal_point *point = find_or_add(kind != CAUSAL_THROUGHPUT, name);
    if (!point)
        return NULL;
    carried |= 1UL << (point - region->points);
    return kind == CAUSAL_BEGIN ? &point->begun : &point->done;
}

void points_note_delay(uint64_t delay)
{
    for (uint64_t rest = CAUSAL_LOAD(region->latency_points); rest && delay; rest &= rest - 1) {
        unsigned i = (unsigned)__builtin_ctzl(rest);
        struct causal_point *point = &region->points[i];
        struct causal_overlap *overlap = carried >> i & 1 ? &point->carriers : &point->others;
        CAUSAL_ADD(overlap->delay, delay);
        CAUSAL_ADD(overlap->weighted, delay * causal_in_flight(point));
    }
}
