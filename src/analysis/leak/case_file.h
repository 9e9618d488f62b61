/* Gathers the facts that a verdict rests on: a set of sites' trend, and the ages of its blocks. */
#pragma once

#include "analysis/leak/growth.h"
#include "analysis/leak/leaks.h"

/* What the sites of one run share. */
struct judge {
    const struct series *series;
    size_t first_closing;               /* From this point on, the program may be tearing down. */
    size_t last_busy;                   /* After this point the program sat idle. */
    bool thin_in_time, thin_in_samples; /* Set when a verdict that matters was `unsure` for it. */
    double *time, *work, *live, *variance, *scratch; /* One for each point. */
};

void case_judge_start(struct judge *judge, const struct series *series);
void case_judge_finish(struct judge *judge);

/* What is known of one finding. */
struct case_file {
    struct curve trend; /* First, so that case_share_before can find the rest. */
    struct judge *judge;
    struct finding *finding;
    size_t end; /* The last point before its teardown. */
    double now, live, freed, objects, top, mean;
    double width, births[SNAPSHOT_BIRTH_BUCKETS]; /* At `end`; no width if unknown. */
    double long_lived_objects;                    /* Freed after a tenth of the run or more. */
};

/* Fills in a file that has its judge and its finding, and adds up the finding's totals. */
void case_gather(struct case_file *file);

/* The share of the live bytes that were allocated before `time`. `curve` is a file's trend. */
double case_share_before(const struct curve *curve, double time);

/* The share of the run within which nine tenths of the live bytes were allocated. */
double case_recent_share(const struct case_file *file);

/* Blocks that are reallocated ever larger are always young, and larger than they used to be. */
bool case_is_resized(const struct case_file *file);

bool case_is_torn_down(const struct case_file *file);
