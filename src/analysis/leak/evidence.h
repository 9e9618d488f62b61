/* Gathers what a run shows of a set of sites, and decides nothing. */
#pragma once

#include "analysis/leak/finding.h"
#include "analysis/leak/history.h"

/* Fills in `growth`, `observed` and the figures. The finding gets a copy of the sites. */
struct finding evidence_of(const struct timeline *timeline, const uint32_t *sites, size_t count,
                           enum part part);
