#include "shim/reach/call_sites.h"

#include "shim/base/key_index.h"
#include "shim/reach/guide.h"

POOL_DEFINE(call_sites, struct tagged_site, 8, CALL_SITE_LIMIT);
static struct key_index site_index;

unsigned call_sites_find(const struct call_stack *stack, size_t size)
{
    uint64_t key = key_mix(guide.inherited_sites + 1, stack->is_whole);
    for (unsigned i = 0; i < stack->count; i++)
        key = key_mix(key, stack->addresses[i] ^ (uint64_t)stack->modules[i] << 50);
    const unsigned id = key_index_find(&site_index, &call_sites, key);
    struct tagged_site *site = id ? NULL : key_index_prepare(&site_index, &call_sites);
    if (!site)
        return id;
    *site = (struct tagged_site){key, *stack, .size = size};
    return key_index_commit(&site_index, &call_sites);
}

struct tagged_site *call_sites_at(unsigned id)
{
    return pool_at(&call_sites, id);
}

const struct pool *call_sites_pool(void)
{
    return &call_sites;
}

void call_sites_start_anew(void)
{
    guide.inherited_sites = pool_count(&call_sites);
}

void call_sites_repair(void)
{
    if (site_index.slots)
        key_index_repair(&site_index, &call_sites);
}
