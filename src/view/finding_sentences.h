/* The words for one finding, which the text, the JSON and the report share. They are interned. */
#pragma once

#include "analysis/leak/finding.h"

/* One sentence on why the finding has its verdict. */
const char *sentence_of_finding(const struct series *series, const struct finding *finding);

/* "the global g_sessions > 12 x 64 B > 200 B": the root, and the blocks on the way from it. */
const char *sentence_of_holder(const struct series *series, const struct finding *finding);

/* Their type and their holder, as far as those are known; or NULL. */
const char *sentence_of_blocks(const struct series *series, const struct finding *finding);
