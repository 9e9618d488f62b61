/* Makes one finding of the leaks that are one bug: an object and its members, the halves of a
 * cycle, and what grows in one container. */
#pragma once

#include "analysis/leak/finding.h"

/* Folds findings, which are in order, into one another and closes up the array. Returns how many
 * are left. `folds_pooled` lets a lost object take in members that a library still holds. */
size_t members_fold(const struct series *series, struct finding *findings, size_t count,
                    bool folds_pooled);
