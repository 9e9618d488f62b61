/* A ranking as a table or as JSON. docs/json.md lists the keys. */
#pragma once

#include <stdio.h>

#include "analysis/blame/blame.h"
#include "analysis/rank/ranking.h"

struct ranking_view {
    const struct ranking *ranking;
    const struct blame *blame;
    size_t rows;    /* The most to show; at most as many as there are. */
    size_t callers; /* As for call_path_print. */
};

/* "153 to 261 KiB", "within 0.1%", "exact", or "" if unknown. Interned. */
const char *ranking_view_interval(const struct ranking *ranking, const struct row *row);

void ranking_view_table(const struct ranking_view *view, FILE *stream);
void ranking_view_json(const struct ranking_view *view, FILE *stream);
