/* Tasks that never finish: coroutines that wait for good, and greenlets that stay parked. Most of
 * their memory is allocated as they run, on stacks that do not show who made them. */
#pragma once

#include "analysis/leak/finding.h"

/* The largest growing finding whose line makes tasks, or `count`. */
size_t tasks_find_maker(const struct series *series, const struct finding *findings, size_t count);

/* Whether the finding's growth is what any task that never finishes would cause. */
bool tasks_explain(const struct series *series, const struct finding *finding);
