/* The format has no weights: a sample lasts until the next one. So samples are laid end to end,
 * each as long as its value, and one on the root marks each pause and the end. */
#include "codec/devtools/cpuprofile.h"

#include <inttypes.h>
#include <math.h>

#include "codec/devtools/call_tree.h"
#include "codec/devtools/devtools.h"
#include "util/readable.h"

struct tick {
    uint32_t node;
    int64_t time; /* Microseconds, like all times here. */
};

struct timeline {
    VECTOR(struct tick) ticks;
    int64_t start, end;
    long double now; /* Since `start`. Rounding each length instead would change the total. */
};

static int by_value(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

static double usual_gap(const struct profile *profile)
{
    VECTOR(double) gaps = {0};
    const struct sample *samples = profile->samples.items;
    for (size_t i = 1; i < profile->samples.count; i++)
        if (samples[i].time > samples[i - 1].time)
            vector_push(&gaps, ((uint64_t)samples[i].time - samples[i - 1].time) / 1e3);
    vector_sort(&gaps, by_value);
    double median = gaps.count ? gaps.items[gaps.count / 2] : 1;
    vector_free(&gaps);
    return fmax(round(median), 1);
}

static long double microseconds_in(const char *unit)
{
    return unit ? roundl(readable_unit_seconds(unit) * 1e9L) / 1000 : 0;
}

/* How long a value of 1 lasts. */
static long double length_of_one(const struct profile *profile, const struct sample_type *type)
{
    if (microseconds_in(type->unit))
        return microseconds_in(type->unit);
    if (strcmp(type->name, "samples") != 0)
        return 1;
    long double period = profile->period * microseconds_in(profile->period_type.unit);
    return period > 0 ? period : profile->timed ? usual_gap(profile) : 1;
}

static int64_t clock_of(const struct timeline *timeline, long double elapsed)
{
    return timeline->start + llroundl(fminl(elapsed, 0x1p62));
}

static void add_tick(struct timeline *timeline, uint32_t node, long double length)
{
    vector_push(&timeline->ticks, {node, clock_of(timeline, timeline->now)});
    timeline->now += length;
}

static void lay_out_in_time(struct timeline *timeline, const struct profile *profile,
                            const struct call_tree *tree, size_t type, long double unit)
{
    timeline->start = profile->samples.count ? profile->samples.items->time / 1000 : 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        long double due = sample->time / 1000.0L - timeline->start;
        long double length = fmaxl(sample->values[type] * unit, 0);
        /* A count of 0 stands for time in which nothing was sampled. */
        if (!sample->values[0]) {
            timeline->end = clock_of(timeline, due + length);
            continue;
        }
        /* A shorter pause is only jitter. */
        if (timeline->ticks.count && due - timeline->now > fmaxl(length, 1))
            add_tick(timeline, 0, due - timeline->now);
        else if (!timeline->ticks.count)
            timeline->now = floorl(due);
        add_tick(timeline, tree->node_of_sample[i], length);
    }
}

/* In the order of a walk of the tree, so that the time line reads as a flame graph. */
static void lay_out_by_stack(struct timeline *timeline, const struct call_tree *tree,
                             long double unit)
{
    const struct call_node *nodes = tree->nodes.items;
    for (uint32_t node = nodes->first_child; node;) {
        if (nodes[node].self)
            add_tick(timeline, node, nodes[node].self * unit);
        uint32_t next = nodes[node].first_child;
        for (; !next && node; node = nodes[node].parent)
            next = nodes[node].next_sibling;
        node = next;
    }
}

static void write_nodes(const struct call_tree *tree, const struct timeline *timeline, FILE *stream)
{
    size_t *hits = memory_zeroed(tree->nodes.count, sizeof(*hits));
    for (size_t i = 0; i < timeline->ticks.count; i++)
        hits[timeline->ticks.items[i].node]++;
    const struct call_node *nodes = tree->nodes.items;
    for (size_t i = 0; i < tree->nodes.count; i++) {
        fprintf(stream, "%s{\"id\":%zu,", i ? ",\n" : "", i + 1);
        devtools_write_frame(call_tree_frame(tree, i), stream);
        fprintf(stream, ",\"hitCount\":%zu,\"children\":[", i ? hits[i] : 0);
        for (uint32_t child = nodes[i].first_child; child; child = nodes[child].next_sibling)
            fprintf(stream, "%" PRIu32 "%s", child + 1, nodes[child].next_sibling ? "," : "");
        fputs("]}", stream);
    }
    free(hits);
}

static void write_timeline(const struct timeline *timeline, FILE *stream)
{
    const struct tick *ticks = timeline->ticks.items;
    size_t count = timeline->ticks.count;
    int64_t last = ticks[count - 1].time;
    fprintf(stream, "\"startTime\":%" PRId64 ",\"endTime\":%" PRId64 ",\n\"samples\":[",
            timeline->start, timeline->end > last ? timeline->end : last);
    for (size_t i = 0; i < count; i++)
        fprintf(stream, "%s%" PRIu32, i ? "," : "", ticks[i].node + 1);
    fputs("],\n\"timeDeltas\":[", stream);
    for (size_t i = 0; i < count; i++)
        fprintf(stream, "%s%" PRId64, i ? "," : "",
                ticks[i].time - (i ? ticks[i - 1].time : timeline->start));
    fputs("]", stream);
}

struct error *cpuprofile_write(const struct profile *profile, size_t type, FILE *stream)
{
    struct call_tree tree;
    struct error *error = call_tree_build(&tree, profile, type);
    if (!error) {
        struct timeline timeline = {.end = INT64_MIN};
        long double unit = length_of_one(profile, &profile->types.items[type]);
        if (profile->timed)
            lay_out_in_time(&timeline, profile, &tree, type, unit);
        else
            lay_out_by_stack(&timeline, &tree, unit);
        add_tick(&timeline, 0, 0);
        fputs("{\"nodes\":[", stream);
        write_nodes(&tree, &timeline, stream);
        fputs("],\n", stream);
        write_timeline(&timeline, stream);
        devtools_write_end(profile, stream);
        vector_free(&timeline.ticks);
    }
    call_tree_free(&tree);
    return error;
}
