#include "scan/profiled/census.h"

#include "heaps/recorded.h"

#include <string.h>

/* Held blocks that no sample stands for get a row only if they are this share of the heap. */
enum { LEAST_HELD_SHARE = 2048, LEAST_HELD_BYTES = 1024 };

static void add_site(void *context, const void *item)
{
    struct census *census = context;
    struct tagged_site site = *(const struct tagged_site *)item;
    if (site.stack.count > CALL_SITE_FRAMES)
        site.stack.count = 0;
    if (census->sites.count + 1 < CALL_SITE_LIMIT)
        SCRATCH_PUSH(census->samples->scan->target->scratch, &census->sites, site);
}

static void add_stamp(void *context, const void *item)
{
    struct census *census = context;
    SCRATCH_PUSH(census->samples->scan->target->scratch, &census->stamps,
                 *(const struct call_event *)item);
}

/* Stands for the slack of a small block whose tag has no room for one. */
enum { NO_SLACK = BLOCK_TABLE_PAGE };

/* Where the tags of the blocks in one leaf's addresses lie. */
struct leaf {
    uintptr_t number, bytes, pages;
};

static struct leaf leaf_of(const struct census *census, uintptr_t address)
{
    struct target *target = census->samples->scan->target;
    struct leaf leaf = {.number = address >> BLOCK_TABLE_LEAF_SHIFT};
    const uintptr_t slot = 8UL * block_table_leaf_index(address);
    uintptr_t branch = 0;
    target_read(target,
                census->samples->guide->block_table + 8UL * block_table_branch_index(address),
                &branch, sizeof branch);
    if (branch) {
        target_read(target, branch + offsetof(struct block_table_branch, bytes) + slot, &leaf.bytes,
                    sizeof leaf.bytes);
        target_read(target, branch + offsetof(struct block_table_branch, pages) + slot, &leaf.pages,
                    sizeof leaf.pages);
    }
    return leaf;
}

/* One page of a leaf. Blocks come in order of address, so it serves many. */
struct page {
    struct window window;
    uintptr_t address;
    uint8_t bytes[BLOCK_TABLE_PAGE];
};

static inline const uint8_t *read_at(struct page *page, uintptr_t address)
{
    if (page->address != (address & -(uintptr_t)BLOCK_TABLE_PAGE)) {
        page->address = address & -(uintptr_t)BLOCK_TABLE_PAGE;
        window_copy(&page->window, page->address, page->bytes, sizeof page->bytes);
    }
    return &page->bytes[address % BLOCK_TABLE_PAGE];
}

struct pages {
    struct page sizes, small_tags, large_tags;
};

/* Python's small objects are blocks too, but are not in the table. */
static struct block_tag read_tag(struct pages *pages, struct leaf leaf, struct span block,
                                 bool has_python)
{
    struct block_tag tag = {0};
    const uintptr_t size = span_size(block), key = block_table_key(block.start, size),
                    granule = block_table_leaf_offset(key) / BLOCK_TABLE_GRANULE;
    const bool is_large = size >= BLOCK_TABLE_PAGE;
    if (size < BLOCK_TABLE_GRANULE || !(is_large ? leaf.pages : leaf.bytes) ||
        (has_python && !is_large && !*read_at(&pages->sizes, leaf.bytes + granule)))
        return tag;
    struct page *page = is_large ? &pages->large_tags : &pages->small_tags;
    const uintptr_t place = is_large ? leaf.pages + block_table_large_tag(key)
                                     : leaf.bytes + block_table_small_tag(key);
    memcpy(&tag.id, read_at(page, place & -2UL), sizeof tag.id);
    tag.slack = NO_SLACK;
    if (block_table_has_slack(block.start, size))
        memcpy(&tag.slack, read_at(page, (place & -2UL) + sizeof tag.id), sizeof tag.slack);
    return tag;
}

/* A forked child's inherited blocks are left to the samples, whose ages tell them from its own. */
static bool is_usable(const struct census *census, uint32_t block, uintptr_t start)
{
    const struct guide_sample *sample = samples_of(census->samples, block);
    const unsigned tag = census->tags[block].id;
    if (tag >= CALL_SITE_LIMIT && tag - CALL_SITE_LIMIT - 1 >= census->stamps.count)
        return false;
    const unsigned site = census_call_site(census, block);
    return site > census->samples->guide->inherited_sites && site <= census->sites.count &&
           (!sample || graph_untag(sample->address) == start);
}

void census_read(struct census *census)
{
    struct scan *scan = census->samples->scan;
    struct scratch *scratch = scan->target->scratch;
    const struct guide *guide = census->samples->guide;
    census->tags = scratch_get(scratch, (scan->blocks.count + 1UL) * sizeof *census->tags);
    struct pages *pages = scratch_get(scratch, sizeof *pages);
    if (scratch->has_failed)
        return;
    pages->sizes.window.target = pages->small_tags.window.target = scan->target;
    pages->large_tags.window = (struct window){scan->target, .is_scattered = true};
    scan->window.is_scattered = false;
    recorded_read_pool(&scan->window, &guide->stamps, sizeof(struct call_event), add_stamp, census);
    recorded_read_pool(&scan->window, &guide->call_sites, sizeof(struct tagged_site), add_site,
                       census);
    census->strata = scratch_get(scratch, (census->sites.count + 1) * sizeof *census->strata);

    struct leaf leaf = {.number = UINTPTR_MAX};
    for (struct block_cursor cursor = {0}; block_index_next(&scan->blocks, &cursor);) {
        const uintptr_t key = block_table_key(cursor.span.start, span_size(cursor.span));
        if (key >> BLOCK_TABLE_LEAF_SHIFT != leaf.number)
            leaf = leaf_of(census, key);
        census->tags[cursor.id] = read_tag(pages, leaf, cursor.span, guide->python.minor);
        if (census->tags[cursor.id].id && !is_usable(census, cursor.id, cursor.span.start))
            census->tags[cursor.id].id = 0;
        scan_yield(scan, cursor.id);
    }
}

uint64_t census_size(const struct census *census, uint32_t block)
{
    const struct guide_sample *sample = samples_of(census->samples, block);
    if (sample)
        return sample->bytes - sample->excess;
    const uint64_t size = block_index_size(&census->samples->scan->blocks, block);
    if (size >= BLOCK_TABLE_PAGE || census->tags[block].slack != NO_SLACK)
        return size > census->tags[block].slack ? size - census->tags[block].slack : 0;
    const uint64_t first = census->sites.items[census_call_site(census, block) - 1].size;
    return first < size ? first : size;
}

void census_count(struct census *census, uint32_t block, enum fate fate)
{
    struct stratum *stratum = census_stratum(census, block, fate);
    if (!stratum)
        return;
    const struct guide_sample *sample = samples_of(census->samples, block);
    const uint64_t size = census_size(census, block);
    stratum->all.objects++;
    stratum->all.bytes += size;
    if (fate == FATE_LOST && census->samples->scan->parents[block]) {
        stratum->indirect.objects++;
        stratum->indirect.bytes += size;
    }
    if (!sample) {
        stratum->unsampled.objects++;
        stratum->unsampled.bytes += size;
        return;
    }
    stratum->is_in_pieces |= stratum->site && stratum->site != sample->site;
    stratum->excess += sample->excess;
    if (sample->excess >= stratum->heaviest) {
        stratum->heaviest = sample->excess;
        stratum->site = sample->site;
    }
}

/* A sample with no excess was taken while every block was, and stands for no other. */
void census_choose_rows(struct census *census)
{
    static const enum fate BY_IMPORTANCE[] = {FATE_LOST, FATE_PROBABLY_LOST, FATE_HELD};
    uint64_t least_held = LEAST_HELD_BYTES;
    for (uint32_t id = 1; id <= census->sites.count; id++)
        least_held += census->strata[id][FATE_HELD].all.bytes / LEAST_HELD_SHARE;
    for (unsigned i = 0, rows = 0; i < sizeof BY_IMPORTANCE / sizeof *BY_IMPORTANCE; i++) {
        for (uint32_t id = 1; id <= census->sites.count && rows < SCAN_MOST_CALL_SITES; id++) {
            struct stratum *stratum = &census->strata[id][BY_IMPORTANCE[i]];
            if (stratum->excess || !stratum->unsampled.objects ||
                (BY_IMPORTANCE[i] == FATE_HELD && stratum->unsampled.bytes < least_held))
                continue;
            stratum->has_row = true;
            stratum->site = SCAN_MOST_SITES + id;
            rows++;
        }
    }
}

static uint64_t part_of(uint64_t whole, uint64_t share, uint64_t shares)
{
    return (uint64_t)((unsigned __int128)whole * share / shares);
}

struct amount census_weigh(struct census *census, uint32_t block, enum fate fate)
{
    const struct guide_sample *sample = samples_of(census->samples, block);
    struct stratum *stratum = census_stratum(census, block, fate);
    if (!stratum)
        return (struct amount){sample->objects, sample->bytes};
    const struct amount own = {1, sample->bytes - sample->excess}, rest = stratum->unsampled;
    if (!sample->excess)
        return own;
    /* Rounding the running sum, and not each share, makes the shares add up. */
    const uint64_t before = stratum->shared_excess, all = stratum->excess;
    const uint64_t after = stratum->shared_excess += sample->excess;
    return (struct amount){
        own.objects + part_of(rest.objects, after, all) - part_of(rest.objects, before, all),
        own.bytes + part_of(rest.bytes, after, all) - part_of(rest.bytes, before, all)};
}
