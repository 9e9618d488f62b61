#include "shim/reach/summary.h"

#include "shim/base/key_index.h"
#include "shim/base/os.h"
#include "shim/heap/blocks.h"
#include "shim/heap/regions.h"
#include "shim/heap/sites.h"
#include "shim/reach/allocator_memory.h"
#include "shim/reach/mark.h"
#include "shim/reach/python_blocks.h"
#include "shim/reach/unforked.h"

#include <sys/prctl.h>

enum { SHAPE_BITS = 14, SHAPE_WORDS = 64, LARGEST_HEADER = 16 };

static struct scan_result *result;
static uint32_t *place_of_site; /* its index in the result, plus 1 */

static const struct sample *sample_of(const struct block *block)
{
    return blocks_sample_at(block->sample);
}

static struct scan_site *record_of(const struct block *block)
{
    return &result->sites[place_of_site[graph_site(block)] - 1];
}

/* Only of private, anonymous memory does the copy have the same pages as the process. */
static bool next_private_region(const mappings *map, struct region *region)
{
    while (result->knows_resident && regions_first_above(region->end, region)) {
        const struct mapping *mapping = memory_map_find(map, region->start);
        if (mapping && mapping->is_anonymous && !mapping->is_shared)
            return true;
    }
    return false;
}

static bool link_samples(const mappings *map)
{
    place_of_site = scratch_get((sites_count() + 1) * sizeof *place_of_site);
    for (struct region region = {0}; place_of_site && next_private_region(map, &region);)
        place_of_site[region.site] = true;
    for (uint32_t id = 1; place_of_site && id <= blocks_last_id(); id++) {
        const struct sample *sample = blocks_sample_at(id);
        uint32_t block = sample->address && sample->kind == RECORD_MALLOC
                             ? graph_find(graph_untag(sample->address))
                             : 0;
        if (block) {
            graph.blocks[block].sample = id;
            place_of_site[sample->site] = true;
        }
    }
    for (uint32_t site = 1; place_of_site && site <= sites_count(); site++) {
        if (place_of_site[site]) {
            result->sites[result->site_count++].id = site;
            place_of_site[site] = result->site_count;
        }
    }
    return place_of_site;
}

/* It comes before marking, which reads pages and so maps them. */
static void measure_pages(const range_set *allocator_memory)
{
    for (const struct block *block = graph.blocks + 1; block <= graph.blocks + graph.count;
         block++) {
        if (!block->sample)
            continue;
        const struct sample_weight *weight = &sample_of(block)->weight;
        struct scan_site *site = record_of(block);
        uint64_t size = weight->bytes - weight->excess, usable = graph_end(block) - block->start;
        site->scanned_bytes += weight->bytes;
        if (!result->knows_resident)
            continue;
        uintptr_t gap = graph_end(block - 1);
        if (block->start - gap > usable + LARGEST_HEADER &&
            range_set_cover(allocator_memory, gap, block->start))
            site->pinned_bytes += weight->objects * memory_map_resident_bytes(gap, block->start);
        if (size)
            site->resident_bytes +=
                (uint64_t)((unsigned __int128)weight->bytes *
                           memory_map_resident_bytes(block->start, block->start + size) / size);
    }
}

/* A mapping is never judged. It may be a vast reservation, so only its dirty parts are looked at.
 */
static void measure_regions(const mappings *map)
{
    for (struct region region = {0}; next_private_region(map, &region);) {
        struct scan_site *site = &result->sites[place_of_site[region.site] - 1];
        site->scanned_bytes += region.end - region.start;
        for (const struct mapping *part = memory_map_find(map, region.start);
             part < map->items + map->count && part->start < region.end; part++)
            if (part->is_dirty)
                site->resident_bytes += memory_map_resident_bytes(
                    part->start > region.start ? part->start : region.start,
                    part->end < region.end ? part->end : region.end);
    }
}

static void count_lost(const struct summary_plan *plan, const struct block *block)
{
    uint64_t usable = graph_end(block) - block->start;
    result->lost_blocks++;
    result->lost_bytes += usable;
    if (!block->sample)
        return;
    const struct sample *sample = sample_of(block);
    const struct sample_weight *weight = &sample->weight;
    struct scan_site *site = record_of(block);
    result->sampled_lost_bytes += usable * weight->objects;
    site->lost_objects += weight->objects;
    site->lost_bytes += weight->bytes;
    site->lost_objects_variance += (uint64_t)weight->objects * (weight->objects - 1);
    site->lost_bytes_variance += (unsigned __int128)weight->bytes * weight->excess;
    site->indirect_bytes += block->parent ? weight->bytes : 0;
    if (result->cause == SCAN_AT_EXIT && plan->previous && sample->birth < plan->previous->time)
        site->late_bytes += weight->bytes;
}

static void count_blocks(const struct summary_plan *plan)
{
    for (const struct block *block = graph.blocks + 1; block <= graph.blocks + graph.count;
         block++) {
        result->blocks++;
        result->bytes += graph_end(block) - block->start;
        if (block->root == GRAPH_LOST &&
            !(block->sample && sample_of(block)->birth < plan->judged_from))
            count_lost(plan, block);
    }
    /* What is lost stays lost, so the rest of the old blocks were reachable at the last scan. */
    for (struct scan_site *site = result->sites; site < result->sites + result->site_count;
         site++) {
        const struct scan_site *before = scan_record_find_site(plan->previous, site->id);
        uint64_t known = before ? before->lost_bytes : 0;
        site->late_bytes -= known < site->late_bytes ? known : site->late_bytes;
    }
}

/* The nearest sampled block above a lost one, or else the top of its tree. */
static uint32_t owner_of(uint32_t id)
{
    uint32_t owner = graph.blocks[id].parent;
    while (!graph.blocks[owner].sample && graph.blocks[owner].parent)
        owner = graph.blocks[owner].parent;
    for (uint32_t above; id != owner; id = above) {
        above = graph.blocks[id].parent;
        graph.blocks[id].parent = owner;
    }
    return owner;
}

/* A sampled member seldom has a sampled owner. But the tops of trees that look alike, in size and
 * in where their first lost member hangs, were most likely made by one site. */
static struct shape {
    uint64_t key;
    uint32_t site;
    bool is_ambiguous;
} * shapes;

static struct shape *shape_of(const struct block *top)
{
    const uintptr_t *words = (const uintptr_t *)top->start;
    uint64_t first = 0;
    while (first < top->words && first < SHAPE_WORDS &&
           graph.blocks[graph_find(graph_untag(words[first]))].root != GRAPH_LOST)
        first++;
    uint64_t key = key_mix(key_mix(1, top->words), first);
    struct shape *shape = &shapes[key >> (64 - SHAPE_BITS)];
    shape->is_ambiguous |= shape->key && shape->key != key;
    shape->key = key;
    return shape;
}

/* Keeps the largest owners, as in the Misra-Gries method: when all places are taken, a new owner's
 * bytes are taken off the smallest, which it replaces once that runs out. */
static void add_owner(struct scan_site *site, uint32_t owner, uint64_t bytes)
{
    struct scan_owner *place = site->owners;
    for (struct scan_owner *other = site->owners; other < site->owners + SCAN_OWNERS; other++)
        if (place->site != owner && (other->site == owner || other->bytes < place->bytes))
            place = other;
    if (place->site == owner)
        place->bytes += bytes;
    else if (place->bytes > bytes)
        place->bytes -= bytes;
    else
        *place = (struct scan_owner){owner, bytes};
}

static void find_owners(void)
{
    shapes = result->lost_blocks ? scratch_get(sizeof *shapes << SHAPE_BITS) : NULL;
    for (uint32_t id = 1; shapes && id <= graph.count; id++) {
        const struct block *block = &graph.blocks[id];
        if (block->root != GRAPH_LOST || !block->sample || block->parent)
            continue;
        struct shape *shape = shape_of(block);
        shape->is_ambiguous |= shape->site && shape->site != graph_site(block);
        shape->site = graph_site(block);
    }
    for (uint32_t id = 1; shapes && id <= graph.count; id++) {
        const struct block *block = &graph.blocks[id];
        if (block->root != GRAPH_LOST || !block->sample || !block->parent)
            continue;
        const struct block *owner = &graph.blocks[owner_of(id)];
        uint32_t site = graph_site(owner);
        if (!site) {
            /* If no such top was sampled, the first member stands in for it. */
            struct shape *shape = shape_of(owner);
            shape->site = shape->site ?: graph_site(block);
            site = shape->is_ambiguous ? 0 : shape->site;
        }
        if (site && site != graph_site(block))
            add_owner(record_of(block), site, sample_of(block)->weight.bytes);
    }
}

static struct scan_link link_of(const struct block *block)
{
    return (struct scan_link){graph_end(block) - block->start, graph_site(block), block->run};
}

/* Python's objects nest deeply, and what the user must know is the list, dict or set around them:
 * the nearest large block above `id`. Returns 0 if there is none. */
static uint32_t python_container_of(uint32_t id)
{
    enum { MOST_STEPS = 64, SMALLEST_CONTAINER = 4096 };
    for (int step = 0; id && step < MOST_STEPS && interpreter_is_loaded(); step++) {
        id = graph.blocks[id].parent;
        if (id && link_of(&graph.blocks[id]).size >= SMALLEST_CONTAINER)
            return id;
    }
    return 0;
}

/* A long chain keeps its first link, its last few, and a Python container. */
static void describe_chain(struct scan_site *site, const struct root *root, uint32_t id)
{
    struct scan_link links[SCAN_LINKS];
    int first = SCAN_LINKS;
    uint32_t container = python_container_of(id);
    for (; id && first > 0; id = graph.blocks[id].parent) {
        links[--first] = link_of(&graph.blocks[id]);
        if (id == container && first > 1)
            container = 0;
    }
    if (id) {
        links[0] = link_of(&graph.blocks[root->first_block]);
        links[1] = (struct scan_link){0};
    }
    if (id && container && container != root->first_block) {
        links[2] = link_of(&graph.blocks[container]);
        links[3] = (struct scan_link){0};
    }
    while (first < SCAN_LINKS)
        site->links[site->link_count++] = links[first++];
}

/* The id under which the result's reader will find the module, or 0. */
static uint16_t export_module(uint32_t id)
{
    if (!id)
        return 0;
    const struct module *module = modules_at(id);
    struct scan_module *exported = scan_record_modules(result);
    uint32_t place = 0;
    while (place < result->module_count && exported[place].record.start != module->record.start)
        place++;
    if (place == SCAN_MOST_MODULES)
        return 0;
    exported[place].record = module->record;
    emit_string(exported[place].path, sizeof exported[place].path, "%s", module->path);
    result->module_count += place == result->module_count;
    return (uint16_t)(place + 1);
}

static void describe_holder(struct scan_site *site, const struct root *root, uint32_t id)
{
    const struct root_area *area = root->area;
    site->root_kind = (uint8_t)area->kind;
    site->root_module = export_module(area->module);
    site->root_address = site->root_module ? root->address - area->origin : 0;
    emit_string(site->root_name, sizeof site->root_name, "%s", area->name ?: "");
    describe_chain(site, root, id);
}

/* A site's holder is that of its median byte, in the order of the roots. Any variable that holds
 * most of the site contains that root, however many pointers it has. */
static void find_holders(root_list *roots)
{
    uint64_t *passed = scratch_get((result->site_count + 1) * sizeof *passed);
    for (uint32_t id = 1; passed && id <= graph.count; id++) {
        struct block *block = &graph.blocks[id];
        if (block->root != GRAPH_LOST && block->sample) {
            block->next = roots->items[block->root - 1].first_sample;
            roots->items[block->root - 1].first_sample = id;
        }
    }
    for (const struct root *root = roots->items; passed && root < roots->items + roots->count;
         root++) {
        for (uint32_t id = root->first_sample; id; id = graph.blocks[id].next) {
            struct scan_site *site = record_of(&graph.blocks[id]);
            uint64_t *bytes = &passed[site - result->sites];
            *bytes += sample_of(&graph.blocks[id])->weight.bytes;
            if (!site->root_kind && 2 * *bytes >= site->scanned_bytes - site->lost_bytes)
                describe_holder(site, root, id);
        }
    }
}

enum scan_obstacle summary_scan(const struct summary_plan *plan, struct scan_result *out)
{
    mappings map = {0};
    range_set allocator_memory = {0};
    root_areas areas = {0};
    root_list roots = {0};
    result = out;
    enum scan_obstacle obstacle = unforked_restore(&map);
    if (obstacle)
        return obstacle;
    result->knows_resident = memory_map_open_pages();
    /* From here on a fault is possible, and must leave no core. */
    OS_CALL(SYS_prctl, PR_SET_DUMPABLE, 0);
    python_blocks_add(&map, &allocator_memory);
    if (!starts_is_complete())
        return SCAN_SHORT_OF_MEMORY;
    if ((obstacle = graph_build(&map)) || !link_samples(&map))
        return obstacle ?: SCAN_SHORT_OF_MEMORY;
    ++*plan->progress;
    allocator_memory_list(&map, &allocator_memory);
    measure_pages(&allocator_memory);
    measure_regions(&map);
    if ((obstacle = roots_find(plan->process, &map, &allocator_memory, plan->is_forked, &areas)))
        return obstacle;
    mark_all(&areas, &roots, plan->progress);
    if (scratch_has_failed())
        return SCAN_SHORT_OF_MEMORY;
    count_blocks(plan);
    find_owners();
    find_holders(&roots);
    return SCAN_NO_OBSTACLE;
}
