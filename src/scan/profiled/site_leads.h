/* Picks, from what the shim has seen happen to blocks, what sets a site's remaining blocks apart
 * from those that were freed. */
#pragma once

#include "scan/profiled/summary.h"

/* The strata that are worth a closer look, the most suspect first. */
enum { SUSPECTS_LOST = 48, SUSPECTS_HELD = 16 };
struct suspects {
    struct suspect {
        uint32_t call_site;
        enum fate fate;
        uint64_t rank;
    } items[SUSPECTS_LOST + SUSPECTS_HELD];
    unsigned count;
};

void site_leads_choose_suspects(const struct census *census, struct suspects *suspects);

/* Adds them to the result, which must have no contents or modules yet. */
void site_leads_find(struct summary *summary, const struct suspects *suspects);

/* Adds what their lost blocks have in common to the result, which must have no modules yet. */
void site_leads_add_contents(struct summary *summary, const struct suspects *suspects);
