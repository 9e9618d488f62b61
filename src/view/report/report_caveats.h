/* What the reader of a report did not see on its writer's terminal: the flags that changed its
 * figures or its blame, and the warnings. */
#pragma once

#include "view/report/report_data.h"

/* Fills the head's `filters`, `rules` and `warnings`. */
void report_caveats_add(struct report_data *data);
