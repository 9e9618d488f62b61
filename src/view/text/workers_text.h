/* The verdicts on all of a service's processes, with like workers told of once. */
#pragma once

#include "analysis/leak/workers.h"
#include "series/series_load.h"
#include "view/text/leaks_text.h"

/* One line on the others that the group's first stands for, and on how they differ from their
 * like. Nothing for a process that has no like. */
void workers_text_group(const struct series *series, const struct leaks *leaks,
                        const struct worker_group *group, FILE *stream);

/* The whole answer of `leaks`. With `options.rows` 0, every process is shown by itself. */
void workers_text_print(const struct series_list *list, const struct leaks *leaks,
                        struct leaks_text_options options, FILE *stream);
