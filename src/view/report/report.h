/* Writes the HTML report: the page in report/, with a profile inside it as JSON. The caller checks
 * the stream for errors. */
#pragma once

#include <stdio.h>

#include "analysis/leak/leaks.h"
#include "view/report/report_options.h"

struct error *report_write_run(const struct series *series, const struct leaks *leaks,
                               const struct report_options *options, FILE *stream);

/* Any profile, in its own units, without verdicts or a timeline. */
struct error *report_write_profile(const struct profile *profile, const struct blame *blame,
                                   const struct report_options *options, FILE *stream);
