/* The one decision: from the facts about a line and its run to a verdict. */
#pragma once

#include "analysis/leak/finding.h"

/* Sets `verdict`, `basis` and `is_minor`, and reads none of them. `heap` is the run's live bytes.
 */
void verdict_decide(const struct series *series, bool is_job, double heap, struct finding *finding);
