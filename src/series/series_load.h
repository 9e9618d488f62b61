/* Turns the operands `PREFIX|FILE...` into series, reading one file at a time. A file that cannot
 * be read is skipped with a warning, unless none can be. After an error nothing is left to free. */
#pragma once

#include "analysis/leak/leaks.h"
#include "series/loader.h"

struct series_list {
    struct series *items; /* A vector. */
    size_t count, capacity;
    VECTOR(struct snapshot) missing; /* The processes that could not be profiled. */
};

/* One finished series for each run of each process, at least one. A prefix covers its children's
 * `PREFIX_PID` files too, and a folder every series in it. They must not outlive the loader. */
struct error *series_load_all(struct loader *loader, char *const *operands, size_t count,
                              struct series_list *list);

/* The same, but there may be only missing processes. */
struct error *series_load_any(struct loader *loader, char *const *operands, size_t count,
                              struct series_list *list);

void series_list_free(struct series_list *list);
