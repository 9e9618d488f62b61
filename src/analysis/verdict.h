/* Judges a set of sites as one, from its trend and from the ages of its blocks. */
#pragma once

#include "analysis/leaks.h"

/* What the sites of one run share. */
struct judge {
    const struct series *series;
    size_t first_closing;               /* From this point on, the program may be tearing down. */
    size_t last_busy;                   /* After this point the program sat idle. */
    bool thin_in_time, thin_in_samples; /* Set when a verdict that matters was `unsure` for it. */
    double *time, *work, *live, *variance, *scratch; /* One for each point. */
};

void verdict_start(struct judge *judge, const struct series *series);

/* Fills in a finding that has its sites. `judge->live` and `variance` then hold its history. */
void verdict_reach(struct judge *judge, struct finding *finding);

void verdict_finish(struct judge *judge);
