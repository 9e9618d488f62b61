/* How CPython uses memory: what every healthy program does that would otherwise read as a leak, and
 * where objects are kept. */
#pragma once

#include "analysis/leak/finding.h"

/* Whether the finding's memory came with the first import of a module, which happens once however
 * long it takes. */
bool python_habits_is_import(const struct series *series, const struct finding *finding);

/* The first point that has nearly all that imports have made by `point`; 0 without Python. */
size_t python_habits_end_of_imports(const struct series *series, size_t point);

/* The interpreter and its packages lose a few objects at imports, threads and forks. Returns
 * whether `bytes` lost may be no more than that. `finding` is NULL if they have no site. */
bool python_habits_explain_loss(const struct series *series, const struct finding *finding,
                                double bytes);

/* The link that is most likely the table of a list, dict or set, or NULL. */
const struct chain_link *python_habits_container(const struct holder *holder);
