/* Takes a process or a core through the steps of an inspection. */
#pragma once

#include "inspect/inspection.h"

/* `operand` is a pid or the path of a core. Free the result even after an error. */
struct error *inspector_run(const char *operand, const struct inspection_options *options,
                            struct inspection *inspection);
void inspector_free(struct inspection *inspection);
