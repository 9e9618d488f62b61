/* What all the lines of one run share: its clocks, and the part of it in which the program worked.
 */
#pragma once

#include "analysis/series/series.h"

struct timeline {
    const struct series *series;
    double *time;         /* Of each point. */
    double *load;         /* Requests served, or else bytes allocated. */
    double *work;         /* Requests served, or else bytes freed; NULL if neither tells. */
    size_t quiet;         /* After this point the load fell for good; 0 if it did not. */
    size_t first_closing; /* From this point on, the program may be tearing down. */
    size_t end;           /* The last point before the teardown shrank the heap. */
    size_t mapped_end;    /* The same for all memory, since mappings may go before the heap. */
};

struct timeline timeline_of(const struct series *series);
void timeline_free(struct timeline *timeline);

/* The last point before the teardown freed what `live` counts. */
size_t timeline_end_of(const struct timeline *timeline, const double *live);

/* What a sample stood for: the mean over the run, by bytes allocated. 0 if all is exact. */
double timeline_sample_weight(const struct timeline *timeline);
