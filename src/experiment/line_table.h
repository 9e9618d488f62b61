/* Numbers the source lines at the addresses that the program's samples meet, and publishes them in
 * the region. The program can write there, so nothing that is read from it is trusted. */
#pragma once

#include "common/causal_region.h"
#include "experiment/scope.h"
#include "symbol/symbolizer.h"

/* Set the first three fields and zero the rest. */
struct line_table {
    struct causal_region *region;
    const struct scope *scope;
    struct symbolizer *symbolizer;

    VECTOR(struct coz_samples) lines; /* Line N is item N - 1. The caller keeps the counts. */
    bool has_met_source;              /* Some address had a file and a line, in scope or not. */

    struct keyset numbers;
    size_t block_count;
    const char *program;
};

/* The line that a sample is charged to, or CAUSAL_NO_LINE. */
causal_line line_table_charge(struct line_table *table, const struct causal_sample *sample);

void line_table_free(struct line_table *table);
