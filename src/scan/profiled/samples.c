#include "scan/profiled/samples.h"

#include "heaps/recorded.h"
#include "scan/mark.h"

struct reading {
    struct scratch *scratch;
    sample_table *table;
};

static void add_sample(void *context, const void *item)
{
    const struct reading *reading = context;
    SCRATCH_PUSH(reading->scratch, reading->table, *(const struct guide_sample *)item);
}

static void read_table(struct samples *samples, sample_table *table)
{
    struct scan *scan = samples->scan;
    scan->window.is_scattered = false;
    recorded_read_pool(&scan->window, &samples->guide->samples, sizeof(struct guide_sample),
                       add_sample, &(struct reading){scan->target->scratch, table});
}

static uint32_t block_at(const struct samples *samples, const struct guide_sample *sample)
{
    struct span block;
    return sample->address
               ? block_index_find(&samples->scan->blocks, graph_untag(sample->address), &block)
               : 0;
}

static uint32_t block_of(const struct samples *samples, const struct guide_sample *sample)
{
    bool is_block = sample->kind == RECORD_MALLOC && sample->site && sample->site < SCAN_MOST_SITES;
    return is_block && (!samples->born_until || sample->birth <= samples->born_until)
               ? block_at(samples, sample)
               : 0;
}

void samples_link(struct samples *samples)
{
    struct scratch *scratch = samples->scan->target->scratch;
    const size_t words = samples->scan->blocks.count / 64 + 1;
    read_table(samples, &samples->first);
    samples->is_sampled = bits_new(scratch, samples->scan->blocks.count);
    samples->ranks = scratch_get(scratch, words * sizeof *samples->ranks);
    samples->sample_ids = scratch_get(scratch, samples->first.count * sizeof *samples->sample_ids);
    if (scratch->has_failed)
        return;
    samples->site_limit = 1;
    for (size_t i = 0; i < samples->first.count; i++) {
        const struct guide_sample *sample = &samples->first.items[i];
        uint32_t block = block_of(samples, sample);
        if (block)
            bits_add(samples->is_sampled, block);
        if (block && sample->site >= samples->site_limit)
            samples->site_limit = sample->site + 1;
    }
    for (size_t word = 1; word < words; word++)
        samples->ranks[word] =
            samples->ranks[word - 1] + (uint32_t)__builtin_popcountl(samples->is_sampled[word - 1]);
    for (uint32_t i = 0; i < samples->first.count; i++) {
        uint32_t block = block_of(samples, &samples->first.items[i]);
        if (block)
            samples->sample_ids[samples_rank_of(samples, block)] = i + 1;
    }
}

void samples_hold_ignored(struct samples *samples)
{
    struct scan *scan = samples->scan;
    struct root_area ignored = {.kind = SCAN_MAPPING, .name = "ignored blocks"};
    for (size_t i = 0; i < samples->first.count; i++) {
        const struct guide_sample *sample = &samples->first.items[i];
        uint32_t block =
            sample->kind == GUIDE_WATCH && !sample->site ? block_at(samples, sample) : 0;
        if (block && !scan_is_marked(scan, block))
            mark_hold(scan, block, mark_root(scan, &ignored, 0));
    }
    mark_drain(scan, NULL, NULL);
}

uint32_t samples_next_block(const struct samples *samples, uint32_t block)
{
    for (size_t id = (size_t)block + 1; id <= samples->scan->blocks.count; id = (id | 63) + 1) {
        uint64_t above = samples->is_sampled[id / 64] >> id % 64;
        if (above)
            return (uint32_t)id + (uint32_t)__builtin_ctzl(above);
    }
    return 0;
}

void samples_check_again(struct samples *samples)
{
    struct scan *scan = samples->scan;
    read_table(samples, &samples->latest);
    for (uint32_t block = 0; (block = samples_next_block(samples, block));)
        if (!scan_is_marked(scan, block) && !samples_is_live(samples, samples_id_of(samples, block),
                                                             samples_of(samples, block)->birth))
            mark_hold(scan, block, 0);
    mark_drain(scan, NULL, NULL);
}
