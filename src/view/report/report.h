/* Writes the HTML report: the page in page/, with profiles inside it as JSON. The page also tells
 * of every warning that the command has given so far. The caller checks the stream for errors. */
#pragma once

#include <stdio.h>

#include "analysis/leak/leaks.h"
#include "view/report/report_options.h"

/* One or more processes, each with its series and its verdicts. */
struct error *report_write_runs(const struct series *series, const struct leaks *leaks,
                                size_t count, const struct report_options *options, FILE *stream);

/* Any profile, in its own units, without verdicts or a timeline. */
struct error *report_write_profile(const struct profile *profile, const struct blame *blame,
                                   const struct report_options *options, FILE *stream);
