/* Sorts a service's processes into groups that one summary can stand for. Processes are alike if
 * they have one parent and one title, and in one group if they also leak at the same lines. */
#pragma once

#include "analysis/leak/leaks.h"
#include "util/vector.h"

struct worker_group {
    VECTOR(size_t) runs; /* Worst first. That one has every leak that the others have. */
    size_t alike;        /* These and the like processes in other groups. */
    size_t alike_with_news;
};

/* Those that name a leak come first, and otherwise the order is leaks_order_runs'. */
NAMED_VECTOR(worker_groups, struct worker_group);

/* What like workers have in common of their titles. Interned. */
const char *workers_role(const char *title);

/* `leaks` has the verdicts on each of `series`. */
struct worker_groups workers_group(const struct series *series, const struct leaks *leaks,
                                   size_t count);

/* Whether the process has a leak that a reader should see before another's unseen growth. */
static inline bool workers_names_leak(const struct leaks *leaks)
{
    return leaks->urgent_bytes >= 1 << 20;
}

/* Whether most of the like processes are in other groups. */
static inline bool workers_are_odd(const struct worker_group *group)
{
    return 2 * group->runs.count < group->alike;
}

void workers_free(struct worker_groups *groups);
