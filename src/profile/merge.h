/* Sums and differences of whole profiles, for writing out. Symbolize them first: a file that was
 * loaded at two addresses becomes one module. The result has the types that both have, and is no
 * longer a snapshot or timed. After an error it can only be freed. */
#pragma once

#include "profile/profile.h"

/* Adds the samples of `other` to `profile`, and joins those that differ only in their values. */
struct error *merge_add(struct profile *profile, const struct profile *other);

/* Adds the samples of `base` negated and marked, as pprof's -diff_base does. */
struct error *merge_subtract(struct profile *profile, const struct profile *base);

/* Whether the two are known, or must be assumed, to be the same build of the same file. */
bool merge_same_file(const struct module *left, const struct module *right);
