/* Builds the JSON that report/data.js reads. A table is an object of equally long arrays, and text
 * that repeats is an index into `strings`, where 0 is "". All text is printable.
 *
 *   subject, version, firstMeasure    text
 *   facts, notes    lists of text for the top of the page
 *   frames          function, file, line, module, inlined, library, source (the line's text)
 *   nodes           a tree of callers: frame, and back (the caller is that many nodes earlier; 0
 *                   if there is none)
 *   sites           node (the leaf), blamed (a level, from the leaf), kind, cut, thread; in a run
 *                   also smallest, largest, lifetimes
 *   measures        a list of {name, unit, values}, with a value for each site
 *   run             absent for a lone profile; see report_run.h
 */
#pragma once

#include "analysis/leak/leaks.h"
#include "profile/paths.h"
#include "util/map.h"
#include "view/json/json.h"
#include "view/report/report_options.h"

struct report_data {
    json_t *root;
    struct map string_numbers; /* By interned pointer. */
};

/* Starts the document with the frames, nodes and sites of `paths`. `time` is the profile's Unix
 * time, or 0. Release it with report_data_free. */
struct report_data report_data_new(const struct paths *paths, const struct report_options *options,
                                   double time);
void report_data_free(struct report_data *data);

/* These two return a new reference, and take NULL for "". The second wants interned text, and
 * gives its index. */
json_t *report_data_text(const char *text);
json_t *report_data_string(struct report_data *data, const char *text);

/* Appends to an array of `table`, which is made on first use, and takes over `value`. */
void report_data_append(json_t *table, const char *column, json_t *value);

/* Appends to "facts" or "notes". */
PRINTF_LIKE(3)
void report_data_say(struct report_data *data, const char *list, const char *format, ...);

/* Returns the measure's empty array of values, which the document owns. */
json_t *report_data_add_measure(struct report_data *data, const char *name, const char *unit);
