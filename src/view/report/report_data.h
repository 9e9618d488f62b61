/* Builds the JSON that page/data.js reads: a document for each profile, which the page parses only
 * when it shows that one, and a head with what they share. A table is an object of equally long
 * arrays, and text that repeats is an index into `strings`, where 0 is "". All text is printable.
 *
 * The head:
 *   version, firstMeasure    text
 *   filters, rules, warnings  lists of text: what the report was made with, and what to beware of
 *   frames          function, file, line, module, inlined, library, python, source (the line)
 *   processes       for runs, in the order of the documents; see report_process.h
 *
 * A profile:
 *   subject         text
 *   headline        text, for a run
 *   ending          a sentence if the run was killed or crashed
 *   facts, notes    lists of text for the top of the page
 *   change          "growth", "shrinkage" or "both", if it is a difference
 *   nodes           a tree of callers, packed: each node's frame, then how many nodes earlier its
 *                   caller is, or 0
 *   sites           node (the leaf), blamed (a level, from the leaf), kind, cut, thread; in a run
 *                   also smallest, largest, lifetimes
 *   measures        a list of {name, unit, values}, with a value for each site. In a sampled run,
 *                   some also have variances.
 *   run             absent for a lone profile; see report_run.h
 *
 * Packed text holds numbers at 5 bits a character, lowest first, plus 32 if more follow, plus 63.
 */
#pragma once

#include "profile/paths.h"
#include "util/map.h"
#include "util/vector.h"
#include "view/json/json.h"
#include "view/report/report_options.h"

struct report_data {
    json_t *head, *profile;
    const struct report_options *options;

    /* Private. */
    struct map string_numbers; /* By interned pointer. */
    struct keyset frame_keys;
    struct frame_list frames;
};

struct report_data report_data_new(const struct report_options *options);

/* Starts `profile`, with the nodes and sites of `paths`. The caller takes it over when done. */
void report_data_begin(struct report_data *data, const struct paths *paths, const char *subject);

/* Returns the head, and frees the rest. `time` is the profiles' Unix time, or 0. */
json_t *report_data_finish(struct report_data *data, double time);

/* Each returns a new reference, and the first three take NULL for "". Prose has spaces for its
 * line breaks. `string` wants interned text, and gives its index, as `frame` gives the frame's. */
json_t *report_data_text(const char *text);
json_t *report_data_prose(const char *text);
json_t *report_data_string(struct report_data *data, const char *text);
json_t *report_data_frame(struct report_data *data, const struct frame *frame);
json_t *report_data_number(double value); /* Null if it is not finite. */

/* Appends to an array of `table`, which is made on first use, and takes over `value`. */
void report_data_append(json_t *table, const char *column, json_t *value);

/* Appends prose to a list of the head or of the profile. */
PRINTF_LIKE(3) void report_data_printf(json_t *document, const char *list, const char *format, ...);

/* Returns the measure's table, which has no values yet and which the profile owns. */
json_t *report_data_add_measure(struct report_data *data, const char *name, const char *unit);

NAMED_VECTOR(packed, char);

void report_data_pack(struct packed *packed, uint64_t number);

/* Returns what has been packed, and starts anew. */
json_t *report_data_take_packed(struct packed *packed);
