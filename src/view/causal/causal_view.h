/* The ranking of a causal profile: as text, as JSON, and as a page that plots the curves. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "analysis/causal/gains.h"
#include "util/error.h"

/* `most_rows` is for each progress point, and 0 for all. */
void causal_text_print(const struct coz_profile *profile, const struct gains *gains,
                       size_t most_rows, FILE *stream);

/* A new reference. */
json_t *causal_json(const struct coz_profile *profile, const struct gains *gains);

/* Of the experiments in all these files together. */
struct error *causal_page_write(char *const *paths, size_t count, FILE *stream);
