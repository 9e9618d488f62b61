#include "analysis/leak/tasks.h"

#include "profile/runtimes/runtimes.h"

/* A bit for the role of each frame that the blamed one has called, or of every frame if the site
 * has none of the user's. */
static unsigned roles_of(const struct series *series, uint32_t index)
{
    const struct path *path = &series->paths.list.items[index];
    const struct series_site *site = &series->sites.items[index];
    unsigned roles = 0;
    for (size_t level = 0; level < (site->is_own ? site->blamed : path->depth); level++)
        roles |= 1U << runtime_role_of(series_frame(series, index, level));
    return roles;
}

static bool is_held_growth(const struct finding *finding)
{
    return finding_rises(finding) && finding->reach != REACH_LOST && !finding->suppression;
}

bool tasks_are_made_by(const struct series *series, const struct finding *finding)
{
    if (!is_held_growth(finding) || finding->is_resized)
        return false;
    for (size_t i = 0; i < finding->sites.count; i++) {
        const uint32_t site = finding->sites.items[i];
        const unsigned roles = series->sites.items[site].is_own ? roles_of(series, site) : 0;
        if (roles & 1U << ROLE_MANAGES_TASK && !(roles & 1U << ROLE_PARKS_TASK))
            return true;
    }
    return false;
}

bool tasks_explain(const struct series *series, const struct finding *finding)
{
    if (!is_held_growth(finding))
        return false;
    const uint32_t site = *finding->sites.items;
    const unsigned roles = roles_of(series, site);
    /* The table of all tasks is enlarged by whichever line makes the next one. */
    if (series->sites.items[site].is_own)
        return roles & 1U << ROLE_PARKS_TASK ||
               (finding->is_resized && roles & 1U << ROLE_MANAGES_TASK);
    return roles & (1U << ROLE_RUNS_TASKS | 1U << ROLE_PARKS_TASK | 1U << ROLE_MANAGES_TASK);
}
