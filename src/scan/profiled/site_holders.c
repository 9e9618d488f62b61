#include "scan/profiled/site_holders.h"

#include "common/os_call.h"
#include "scan/holders.h"
#include "scan/losses.h"

#include <fcntl.h>

enum { SHAPE_BITS = 14, SHAPE_WORDS = 64 };

/* The id under which the result's reader will find the module, or 0. */
static uint8_t export_module(struct scan_result *result, const struct target_module *module)
{
    struct scan_module *exported = scan_record_modules(result);
    uint32_t place = 0;
    while (place < result->module_count && exported[place].record.start != module->record.start)
        place++;
    if (place == SCAN_MOST_MODULES)
        return 0;
    if (place == result->module_count) {
        struct stat status;
        result->module_count++;
        exported[place].record = module->record;
        emit_string(exported[place].path, sizeof exported[place].path, "%s", module->path);
        if (!module->record.build_id_size &&
            OS_CALL(SYS_newfstatat, AT_FDCWD, module->path, &status, 0) == 0) {
            exported[place].record.file_size = (uint64_t)status.st_size;
            exported[place].record.file_time = (uint64_t)status.st_mtime;
        }
    }
    return (uint8_t)(place + 1);
}

static void describe(const struct summary *summary, struct holders *holders,
                     const struct root *root, uint32_t id)
{
    const struct scan *scan = holders->scan;
    const struct root_area *area = &scan->named_areas.items[root->area];
    struct scan_site *site = summary_site(summary, samples_site_of(summary->samples, id));
    site->root_kind = (uint8_t)area->kind;
    if (area->module)
        site->root_module =
            export_module(summary->result, &scan->roots.modules.items[area->module - 1]);
    if (site->root_module)
        site->root_address = area->span.start + 8 * (uintptr_t)root->word - area->origin;
    memcpy(site->root_name, area->name, sizeof site->root_name);
    site->link_count = (uint8_t)holders_chain(holders, id, site->links);
}

static uint32_t site_of(const void *samples, uint32_t id)
{
    return samples_site_of(samples, id);
}

/* A site's holder is that of its median byte, in the order of the roots. Any variable that holds
 * most of the site contains that root, however many pointers it has. */
void site_holders_describe(struct summary *summary)
{
    const struct samples *samples = summary->samples;
    const struct scan *scan = samples->scan;
    struct scratch *scratch = scan->target->scratch;
    struct holders holders = {scan, site_of, .context = samples};
    struct entry {
        uint32_t block, next;
    } *entries = scratch_get(scratch, (samples->first.count + 1) * sizeof *entries);
    uint32_t *first_entries =
        scratch_get(scratch, (scan->holding_roots.count + 1) * sizeof *first_entries);
    int64_t *left = scratch_get(scratch, (summary->result->site_count + 1) * sizeof *left);
    if (scratch->has_failed)
        return;
    for (uint32_t id = 0, count = 0, depth; (id = samples_next_block(samples, id));) {
        uint32_t root = scan_is_marked(scan, id) ? holders_root_of(&holders, id, &depth) : 0;
        if (!root)
            continue;
        struct scan_site *site = summary_site(summary, samples_site_of(samples, id));
        site->depth = depth > site->depth ? depth : site->depth;
        entries[++count] = (struct entry){id, first_entries[root]};
        first_entries[root] = count;
        left[summary->places[samples_site_of(samples, id)]] +=
            (int64_t)samples_of(samples, id)->bytes;
    }
    for (size_t root = 1; root <= scan->holding_roots.count; root++) {
        for (uint32_t entry = first_entries[root]; entry; entry = entries[entry].next) {
            const struct guide_sample *sample = samples_of(samples, entries[entry].block);
            if ((left[summary->places[sample->site]] -= 2 * (int64_t)sample->bytes) <= 0 &&
                !summary_site(summary, sample->site)->root_kind)
                describe(summary, &holders, &scan->holding_roots.items[root - 1],
                         entries[entry].block);
        }
    }
}

/* Python's objects have no tags, and are rarely all sampled, so often no pointer links their sites.
 * But the tops of trees that look alike, in size and in where their first lost member hangs, were
 * most likely made by one site. */
struct shape {
    uint64_t key;
    uint32_t site;
    bool is_ambiguous;
};

static struct shape *shape_of(struct scan *scan, struct shape *shapes, uint32_t top)
{
    uintptr_t words[SHAPE_WORDS];
    struct span block = block_index_span(&scan->blocks, top);
    const uint64_t size = span_size(block), count = size / 8 < SHAPE_WORDS ? size / 8 : SHAPE_WORDS;
    uint64_t first = bits_has(scan->graph.has_edges, top) ? 0 : count;
    if (first < count)
        window_copy(&scan->window, block.start, words, 8 * count);
    for (uint32_t id; first < count; first++)
        if ((id = block_index_find(&scan->blocks, graph_untag(words[first]), &block)) &&
            !scan_is_marked(scan, id))
            break;
    const uint64_t key = (size * (SHAPE_WORDS + 1) + first) * 0x9e3779b97f4a7c15UL;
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

/* The site that stands for a lost block in the result, or 0. */
static uint32_t site_of_lost(const struct summary *summary, uint32_t id)
{
    const struct stratum *stratum = census_stratum(summary->census, id, FATE_LOST);
    return samples_site_of(summary->samples, id) ?: stratum ? stratum->site : 0;
}

static bool has_no_site(const void *summary, uint32_t child, uint32_t parent)
{
    (void)parent;
    return !site_of_lost(summary, child);
}

void site_holders_find_owners(struct summary *summary)
{
    const struct samples *samples = summary->samples;
    struct scan *scan = samples->scan;
    struct shape *shapes = summary->result->lost_blocks
                               ? scratch_get(scan->target->scratch, sizeof *shapes << SHAPE_BITS)
                               : NULL;
    scan->window.is_scattered = false;
    for (uint32_t id = 0; shapes && (id = samples_next_block(samples, id));) {
        if (!losses_is_lost(scan, id) || scan->parents[id] || census_call_site(summary->census, id))
            continue;
        struct shape *shape = shape_of(scan, shapes, id);
        shape->is_ambiguous |= shape->site && shape->site != samples_site_of(samples, id);
        shape->site = samples_site_of(samples, id);
    }
    scan->window.is_scattered = true;
    struct ancestry to_owner = {scan, has_no_site, .context = summary};
    for (uint32_t id = 1; shapes && id <= scan->blocks.count; id++) {
        scan_yield(scan, id);
        const uint32_t own =
            losses_is_lost(scan, id) && scan->parents[id] ? site_of_lost(summary, id) : 0;
        if (!own)
            continue;
        const uint32_t owner = ancestry_climb(&to_owner, scan->parents[id]).top;
        uint32_t site = site_of_lost(summary, owner);
        if (!site) {
            /* If no such top was sampled, the first member stands in for it. */
            struct shape *shape = shape_of(scan, shapes, owner);
            shape->site = shape->site ?: own;
            site = shape->is_ambiguous ? 0 : shape->site;
        }
        if (site && site != own)
            add_owner(summary_site(summary, own), site,
                      census_call_site(summary->census, id) ? census_size(summary->census, id)
                                                            : samples_of(samples, id)->bytes);
    }
}
