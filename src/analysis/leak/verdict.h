/* Judges a set of sites as one, from its trend and from the ages of its blocks. */
#pragma once

#include "analysis/leak/case_file.h"

/* Fills in a finding that has its sites. `judge->live` and `variance` then hold its history. */
void verdict_reach(struct judge *judge, struct finding *finding);
