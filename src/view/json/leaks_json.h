/* The verdicts on any number of runs as one JSON document. docs/json.md lists its keys.
 */
#pragma once

#include <stdio.h>

#include "series/series_load.h"

/* `leaks[i]` is of `series[i]`. Lists at most `rows` sites; 0 lists all. */
void leaks_json_print(const struct series_list *list, const struct leaks *leaks, size_t rows,
                      FILE *stream);
