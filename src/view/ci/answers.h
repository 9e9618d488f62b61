/* Fills a report with the answer of `leaks`, or of `top` or `diff`. Set its gate and its failure
 * first, since they decide which rows fail. */
#pragma once

#include "series/series_load.h"
#include "view/ci/ci_report.h"
#include "view/ranking_view.h"

/* `is_above` says, for each run, whether it has passed the limit; it is NULL without a limit, and
 * then every leak of note fails. `rows` is the most for each run, or 0 for all. */
void ci_add_leaks(struct ci_report *report, const struct series_list *list,
                  const struct leaks *leaks, const bool *is_above, size_t rows, size_t callers);

/* With `is_above`, the rows that grew beyond noise fail. */
void ci_add_ranking(struct ci_report *report, const struct ranking_view *view, bool is_above);
