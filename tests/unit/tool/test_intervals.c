/* Simulates the sampler, and counts how often the rankings' intervals hold the truth. */
#include "unit.h"

#include <math.h>

#include "analysis/rank/ranking.h"
#include "util/intern.h"

enum { TRIALS = 3000, COARSE = 4096 };

/* Blocks of one size. Period 0 ends with the first snapshot and 1 with the second. */
struct batch {
    int count, size, born;
    int freed; /* The period it is freed in; 2 for never. */
    int interval;
};

struct scenario {
    const char *name;
    struct batch batches[4];
};

enum question { TOP, SAME_RUN, TWO_RUNS };

static unsigned short seed[3] = {1, 2, 3};

/* A binomial draw, by jumping from one success to the next. */
static int count_sampled(int count, double probability)
{
    int sampled = 0;
    double position = 0;
    while ((position += 1 + floor(log(1 - erand48(seed)) / log1p(-probability))) <= count)
        sampled++;
    return sampled;
}

static void start_snapshot(struct profile *profile, const char *run, int period)
{
    *profile = (struct profile){.has_variances = true};
    profile->snapshot = (struct snapshot){.version = 1,
                                          .run = intern(run),
                                          .elapsed = period + 1,
                                          .birth_width = 1,
                                          .sampling.max_interval = COARSE};
    profile_add_heap_types(profile);
}

/* Each trial is a site of its own. */
static struct sample *add_site(struct profile *profile, int trial)
{
    uint32_t location = profile_add_location(profile, NO_MODULE, trial + 1, NULL, 0);
    struct sample *sample = profile_add_sample(profile, &location, 1);
    sample->site = arena_allocate(&profile->arena, sizeof(*sample->site));
    sample->site->births = arena_allocate(&profile->arena, 2 * sizeof(int64_t));
    sample->site->birth_count = 2;
    return sample;
}

static bool counts_in(const struct batch *batch, int period, size_t type)
{
    return batch->born <= period && (type < HEAP_INUSE_OBJECTS || batch->freed > period);
}

static int unit_of(const struct batch *batch, size_t type)
{
    return type == HEAP_ALLOC_SPACE || type == HEAP_INUSE_SPACE ? batch->size : 1;
}

static void record(struct sample *sample, const struct batch *batch, int period, int sampled,
                   double probability)
{
    if (!sampled || batch->born > period)
        return;
    if (!sample->site->smallest || batch->size < sample->site->smallest)
        sample->site->smallest = batch->size;
    for (size_t type = 0; type <= HEAP_INUSE_SPACE; type++) {
        if (!counts_in(batch, period, type))
            continue;
        double weight = unit_of(batch, type) / probability;
        sample->values[type] += llround(sampled * weight);
        sample->variances[type] += sampled * weight * weight * (1 - probability);
        if (type == HEAP_INUSE_SPACE)
            ((int64_t *)sample->site->births)[batch->born] += llround(sampled * weight);
    }
}

static void simulate(const struct scenario *scenario, enum question question, struct profile *pair)
{
    start_snapshot(&pair[0], "a", 0);
    start_snapshot(&pair[1], question == TWO_RUNS ? "b" : "a", 1);
    for (int trial = 0; trial < TRIALS; trial++) {
        struct sample *before = add_site(&pair[0], trial), *after = add_site(&pair[1], trial);
        for (const struct batch *batch = scenario->batches; batch->count; batch++) {
            double probability = -expm1(-(batch->size + 1.0) / (batch->interval ?: COARSE));
            int sampled = count_sampled(batch->count, probability);
            record(before, batch, 0, sampled, probability);
            if (question == TWO_RUNS)
                sampled = count_sampled(batch->count, probability);
            record(after, batch, 1, sampled, probability);
        }
    }
}

static double truth_of(const struct scenario *scenario, enum question question, size_t type)
{
    double truth = 0;
    for (const struct batch *batch = scenario->batches; batch->count; batch++)
        truth += (double)batch->count * unit_of(batch, type) *
                 (counts_in(batch, 1, type) - (question != TOP && counts_in(batch, 0, type)));
    return truth;
}

static bool is_covered_enough(const struct scenario *scenario, enum question question, size_t type)
{
    struct profile pair[2];
    simulate(scenario, question, pair);
    struct ranking ranking;
    const char *name = pair[1].types.items[type].name;
    assert_null(ranking_make(question == TOP ? NULL : &pair[0], &pair[1], name,
                             (struct grouping){0}, &ranking));
    double truth = truth_of(scenario, question, type);
    /* A site that is not listed stands for an estimate of exactly 0. */
    size_t covered = truth == 0 ? TRIALS - ranking.rows.count : 0;
    for (const struct row *row = ranking.rows.items; row < ranking.rows.items + ranking.rows.count;
         row++)
        covered += row->interval.low <= truth && truth <= row->interval.high;
    double percent = 100.0 * (double)covered / TRIALS;
    print_message("%.1f%% %s: %s\n", percent, name, scenario->name);
    ranking_free(&ranking);
    profile_free(&pair[0]);
    profile_free(&pair[1]);
    return percent >= 92 && percent <= 98;
}

static void check(const struct scenario *scenarios, size_t count, enum question question,
                  size_t type)
{
    bool passed = true;
    for (size_t i = 0; i < count; i++)
        passed &= is_covered_enough(&scenarios[i], question, type);
    assert_true(passed);
}

/* At the coarse interval, 64 blocks of 63 bytes give one sample. */
static const struct scenario growth[] = {
    {"5 samples", {{320, 63, 1, 2, 0}}},
    {"7 samples", {{448, 63, 1, 2, 0}}},
    {"12 samples", {{768, 63, 1, 2, 0}}},
    {"20 samples", {{1280, 63, 1, 2, 0}}},
    {"200 samples", {{12800, 63, 1, 2, 0}}},
    {"blocks as large as the interval", {{20, COARSE, 1, 2, 0}}},
    {"6 samples on top of large blocks", {{384, 63, 1, 2, 0}, {50, 100000, 1, 2, 0}}},
    {"mixed sizes", {{900, 15, 1, 2, 0}, {40, 500, 1, 2, 0}, {6, 5000, 1, 2, 0}}},
    {"an interval that lengthens", {{300, 63, 0, 2, 16}, {640, 63, 1, 2, 0}}},
};

static const struct scenario changes[] = {
    {"a leak on top of much that stays", {{12800, 63, 0, 2, 0}, {512, 63, 1, 2, 0}}},
    {"a leak among churn", {{6400, 63, 0, 2, 0}, {640, 63, 1, 2, 0}, {12800, 63, 1, 1, 0}}},
    {"a small cache that turns over", {{384, 63, 0, 1, 0}, {384, 63, 1, 2, 0}}},
    {"a cache that half turns over",
     {{1280, 63, 0, 1, 0}, {1280, 63, 0, 2, 0}, {1280, 63, 1, 2, 0}}},
    {"a cache that grows", {{320, 63, 0, 1, 0}, {1280, 63, 1, 2, 0}}},
    {"a buffer that empties", {{640, 63, 0, 1, 0}}},
};

TEST(one_snapshot)
{
    check(growth, COUNT_OF(growth), TOP, HEAP_INUSE_SPACE);
    check(growth, COUNT_OF(growth), TOP, HEAP_ALLOC_OBJECTS);
}

TEST(two_snapshots_of_a_run)
{
    check(growth, COUNT_OF(growth), SAME_RUN, HEAP_ALLOC_SPACE);
    check(changes, COUNT_OF(changes), SAME_RUN, HEAP_INUSE_SPACE);
    check(changes, COUNT_OF(changes), SAME_RUN, HEAP_INUSE_OBJECTS);
}

TEST(two_runs)
{
    check(changes, COUNT_OF(changes), TWO_RUNS, HEAP_INUSE_SPACE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_snapshot),
        cmocka_unit_test(two_snapshots_of_a_run),
        cmocka_unit_test(two_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
