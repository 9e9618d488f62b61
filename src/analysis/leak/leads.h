/* The places where a finding's fix may belong, and what its lost blocks have in common. */
#pragma once

#include "analysis/leak/finding.h"

enum { LEADS_MOST = 3, LEADS_SEVERAL_OFFSETS = 65535 };

struct leads {
    /* Likeliest first. Each stands for all of the finding's that begin alike. */
    struct finding_lead {
        struct series_lead lead;
        double share; /* Of the leaked blocks; for LEAD_OTHERS_FREED, of all the line's. */
    } items[LEADS_MOST];
    size_t count;

    int64_t count_size; /* For a second run with --references, if that may tell more; or 0. */
    const struct content *contents; /* Of the site that has lost most. */
};

/* They point into the series. A finding that does not grow has none. */
struct leads leads_of(const struct series *series, const struct finding *finding);

/* Replaces the contents of `frames` with a lead's. */
void leads_frames(const struct series *series, const struct series_lead *lead,
                  struct frame_list *frames);
