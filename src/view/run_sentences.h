/* The words for a whole run, which the text, the JSON and the report share. All are interned,
 * and NULL where there is nothing to say. */
#pragma once

#include "analysis/leak/gate.h"
#include "view/account_sentences.h"

const char *sentence_headline(const struct series *series, const struct leaks *leaks);

/* That the process was killed or crashed; NULL after an exit, or if it had not ended. */
const char *sentence_ending(const struct series *series);

/* What the run could have seen and what not, and whether it counts as a job. */
const char *sentence_coverage(const struct series *series, const struct leaks *leaks);

/* What to set for a better answer. */
const char *sentence_advice(const struct series *series, const struct leaks *leaks);

/* Why the gate has failed. */
const char *sentence_of_gate(const struct series *series, const struct leaks *leaks,
                             struct gate gate, double limit);

/* That a process could not be profiled, and why. */
const char *sentence_of_missing_process(const struct snapshot *missing);

/* A clause that says why snapshot_lacks_blocks. */
const char *sentence_of_missing(const struct snapshot *snapshot);
