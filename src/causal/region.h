/* This process's view of the memory that it shares with the tool. */
#pragma once

#include "common/causal_region.h"

/* NULL until start-up, and in a process that has no tool: then every hook only passes on. */
extern struct causal_region *region __attribute__((visibility("hidden")));

/* Maps the region that the environment names, or returns NULL. It keeps no descriptor. */
struct causal_region *region_open(void);

static inline union causal_experiment region_experiment(void)
{
    return (union causal_experiment){CAUSAL_LOAD(region->experiment.bits)};
}
