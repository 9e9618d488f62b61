/* Tasks that never finish: coroutines that wait for good, and greenlets that stay parked. Most of
 * their memory is allocated as they run, on stacks that do not show who made them. */
#pragma once

#include "analysis/leak/finding.h"

/* Whether the finding grows, and its line makes tasks. */
bool tasks_are_made_by(const struct series *series, const struct finding *finding);

/* Whether the finding's growth is what any task that never finishes would cause. */
bool tasks_explain(const struct series *series, const struct finding *finding);
