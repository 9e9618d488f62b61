#include "shim/recording/tracked_block.h"

#include "shim/recording/lifecycle.h"
#include "shim/recording/recorder.h"
#include "shim/recording/references.h"

static RARE unsigned learn(struct call_origin origin, size_t size)
{
    const unsigned site = lifecycle_mode() & LIFECYCLE_MALLOC ? call_tree_learn(origin, size) : 0;
    if (site)
        recorder_publish_modules();
    return site;
}

void tracked_block_add_from(struct call_origin origin, struct sizer *sizer, void *block,
                            size_t size, size_t kept)
{
    tracking_add(sizer, block, size, kept, call_tree_find(origin) ?: learn(origin, size));
    if (UNLIKELY(overwrites_is_due()) && lifecycle_mode() & LIFECYCLE_MALLOC)
        overwrites_look(block);
    if (UNLIKELY(references_are_watched()) && lifecycle_mode() & LIFECYCLE_MALLOC)
        references_add(block, size);
    if (UNLIKELY(thread_self.ignores_blocks))
        recorder_ignore(block);
}

__attribute__((noinline)) void tracked_block_examine(struct call_origin origin, struct sizer *sizer,
                                                     void *block, unsigned tag)
{
    if (!(lifecycle_mode() & LIFECYCLE_MALLOC))
        return;
    if (overwrites_follows(block))
        overwrites_end_at_free();
    if (references_are_watched())
        references_remove(block);
    /* A stamped or followed block comes here in any phase, but must not count the more for that. */
    const unsigned site = leads_outlive(tag);
    const size_t size = tracking_usable_size(sizer, block);
    overwrites_unpark(block, size, site);
    if (site && leads_examines(site))
        leads_examine(block, size, site, call_tree_find(origin) ?: learn(origin, CALL_TREE_FREE));
}
