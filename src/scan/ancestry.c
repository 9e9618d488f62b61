#include "scan/ancestry.h"

/* One in so many blocks of a chain that has been climbed stays in the cache. */
enum { IDS_PER_ENTRY = 64 };

struct ascent ancestry_climb(struct ancestry *ancestry, uint32_t id)
{
    const struct scan *scan = ancestry->scan;
    struct ascent ascent = {id, 0};
    for (uint32_t parent; (parent = ancestry_parent(scan, ascent.top));) {
        if (ancestry->cache && ancestry->cache[ascent.top / IDS_PER_ENTRY].id == ascent.top)
            break;
        if (ancestry->goes_on && !ancestry->goes_on(ancestry->context, ascent.top, parent))
            break;
        ascent = (struct ascent){parent, ascent.steps + 1};
    }
    const uint32_t walked = ascent.steps;
    if (ancestry->cache && ancestry->cache[ascent.top / IDS_PER_ENTRY].id == ascent.top) {
        ascent = ancestry->cache[ascent.top / IDS_PER_ENTRY].ascent;
        ascent.steps += walked;
    }
    if (walked < IDS_PER_ENTRY)
        return ascent;
    ancestry->cache =
        ancestry->cache
            ?: scratch_get(scan->target->scratch,
                           (scan->blocks.count / IDS_PER_ENTRY + 1) * sizeof *ancestry->cache);
    for (uint32_t step = 0; ancestry->cache && step < walked; step++, id = scan->parents[id])
        ancestry->cache[id / IDS_PER_ENTRY] =
            (struct ancestry_entry){id, {ascent.top, ascent.steps - step}};
    return ascent;
}
