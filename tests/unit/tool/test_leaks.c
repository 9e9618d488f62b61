/* Verdicts on simulated runs: programs whose truth is known, sampled as the shim samples. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "analysis/leak/leaks.h"
#include "util/intern.h"

#define MB 1e6
#define LENGTH 10.0 /* Seconds. The programs below count time in shares of it. */
#define NEVER 2.0

static unsigned short seed[3];

static double uniform(void)
{
    return erand48(seed);
}

static double exponential(void)
{
    return -log(1 - uniform());
}

struct block {
    double birth, death, size, weight;
};

static struct {
    VECTOR(struct block) blocks;
    double early_interval, late_interval; /* Before and after the first fifth. */
} run;

static double interval_at(double time)
{
    return time < 0.2 ? run.early_interval : run.late_interval;
}

static void allocate(double birth, double death, double size)
{
    double chance = 1 - exp(-size / interval_at(birth));
    if (uniform() < chance)
        vector_push(&run.blocks, {birth, death, size, size / chance});
}

/* Allocates so many bytes evenly over a stretch, drawing only the blocks that get sampled. */
static void stream(double from, double to, double bytes, double (*death)(double birth))
{
    for (double time = from;;) {
        double weight = interval_at(time),
               next = time + exponential() * weight / bytes * (to - from);
        if (time < 0.2 && next > 0.2 && to > 0.2) {
            time = 0.2;
            continue;
        }
        if ((time = next) >= to)
            return;
        vector_push(&run.blocks, {time, death(time), 64, weight});
    }
}

static double never(double birth)
{
    return birth + NEVER;
}

static double at_once(double birth)
{
    return birth + 1e-6;
}

static double at_exit(double birth)
{
    return fmax(birth, 0.999);
}

static double after_a_third(double birth)
{
    return birth + 1 / 3.0;
}

static double after_a_half(double birth)
{
    return birth + 0.5;
}

static double at_random(double birth)
{
    return birth + 0.25 * exponential();
}

static double at_next_flush(double birth)
{
    return ceil(birth / 0.34) * 0.34;
}

static double in_step_with_snapshots(double birth)
{
    return ceil(birth / 0.0476) * 0.0476;
}

static void even_leak(void)
{
    stream(0, 1, 4 * MB, never);
}

static void leak_freed_at_exit(void)
{
    stream(0, 0.999, 4 * MB, at_exit);
}

static void leak_among_churn(void)
{
    even_leak();
    stream(0, 1, 20 * MB, at_once);
}

static void leak_after_start_up(void)
{
    stream(0, 0.1, 8 * MB, never);
    even_leak();
}

static void leak_under_waves(void)
{
    even_leak();
    stream(0, 1, 4 * MB, at_next_flush);
}

static void late_leak(void)
{
    stream(0.6, 1, 4 * MB, never);
}

static void leak_in_bursts(void)
{
    double phase = uniform();
    for (int burst = 0; burst < 5; burst++)
        stream((burst + phase) / 5, (burst + phase) / 5 + 0.001, 0.8 * MB, never);
}

static void doubling_vector(void)
{
    double time = (1 + uniform()) / 8192;
    for (int shift = 11; shift < 24; shift++, time *= 2)
        allocate(time, 2 * time < 1 ? 2 * time : NEVER, 1 << shift);
}

/* Follows a curve that rises to 1 by the end. */
static void follow(double (*share)(double time), double bytes)
{
    enum { PIECES = 50 };
    for (int i = 0; i < PIECES; i++)
        stream((double)i / PIECES, (i + 1.0) / PIECES,
               bytes * (share((i + 1.0) / PIECES) - share((double)i / PIECES)), never);
}

static void square_root_leak(void)
{
    follow(sqrt, 16 * MB);
}

static void leak_beside_a_cache(void)
{
    even_leak();
    stream(0, 0.01, 1 * MB, at_random);
    stream(0, 1, 4 * MB, at_random);
}

static double halfway(double birth)
{
    return 2 * birth;
}

static void backlog(void)
{
    stream(0, 1, 16 * MB, halfway);
}

static void leak_at_the_floor(void)
{
    stream(0, 1, growth_least_seen(run.late_interval), never);
}

static void leak_far_below_the_floor(void)
{
    stream(0, 1, growth_least_seen(run.late_interval) / 4, never);
}

static void leak_far_below_the_gates_floor(void)
{
    stream(0, 1, growth_least_noticed(run.late_interval) / 4, never);
}

static void leak_at_the_gates_floor(void)
{
    stream(0, 1, growth_least_noticed(run.late_interval), never);
}

static double after_two_thirds(double birth)
{
    return birth + 2 / 3.0;
}

static void cache_full_at_two_thirds(void)
{
    stream(0, 1, 6 * MB, after_two_thirds);
}

static void cache_that_stops_late(void)
{
    stream(0, 0.7, 4 * MB, never);
}

static double saturation(double time)
{
    return 1 - exp(-4 * time);
}

static void slower_cache_of_random_keys(void)
{
    follow(saturation, 4 * MB);
}

static void table(void)
{
    stream(0, 0.01, 4 * MB, never);
}

static void cache_full_at_a_third(void)
{
    stream(0, 1, 12 * MB, after_a_third);
}

static void cache_full_at_a_half(void)
{
    stream(0, 1, 8 * MB, after_a_half);
}

static void cache_that_never_evicts(void)
{
    stream(0, 0.5, 4 * MB, never);
}

static void cache_of_random_keys(void)
{
    for (int step = 0; step < 50; step++)
        stream(step / 50.0, (step + 1) / 50.0, 0.4 * MB * exp(-step / 10.0), never);
}

static void cache_with_random_eviction(void)
{
    stream(0, 0.01, 4 * MB, at_random);
    stream(0, 1, 16 * MB, at_random);
}

static void batches(void)
{
    stream(0, 1, 12 * MB, at_next_flush);
}

static void aliased_batches(void)
{
    stream(0, 1, 20 * MB, in_step_with_snapshots);
}

static void churn(void)
{
    stream(0, 1, 20 * MB, at_once);
}

static void add_snapshot(struct series *series, double time, const char *trigger)
{
    struct profile profile = {.has_variances = true, .source = intern("simulated")};
    profile_add_heap_types(&profile);
    profile.snapshot = (struct snapshot){
        .version = 1,
        .trigger = intern(trigger),
        .elapsed = time * LENGTH,
        .sampling = {.interval = (int64_t)interval_at(time),
                     .max_interval = (int64_t)fmax(interval_at(0), interval_at(time))},
        .birth_width = exp2(ceil(log2(time * LENGTH / 15.9)))};
    int64_t births[SNAPSHOT_BIRTH_BUCKETS] = {0};
    struct site site = {.births = births, .birth_count = SNAPSHOT_BIRTH_BUCKETS};
    struct sample *sample = profile_add_sample(&profile, NULL, 0);
    sample->site = &site;
    for (size_t i = 0; i < run.blocks.count; i++) {
        const struct block *block = &run.blocks.items[i];
        if (block->birth > time)
            continue;
        sample->values[HEAP_ALLOC_SPACE] += (int64_t)block->weight;
        sample->values[HEAP_ALLOC_OBJECTS] += (int64_t)(block->weight / block->size);
        if (block->death <= time)
            continue;
        sample->values[HEAP_INUSE_SPACE] += (int64_t)block->weight;
        sample->values[HEAP_INUSE_OBJECTS] += (int64_t)(block->weight / block->size);
        sample->variances[HEAP_INUSE_SPACE] += block->weight * (block->weight - block->size);
        births[(int)(block->birth * LENGTH / profile.snapshot.birth_width)] +=
            (int64_t)block->weight;
    }
    /* The rest of the program stays busy. */
    struct frame other = {.function = intern("other")};
    uint32_t location = profile_add_location(&profile, NO_MODULE, 0, &other, 1);
    profile_add_sample(&profile, &location, 1)->values[HEAP_ALLOC_SPACE] = (int64_t)(time * 1e9);
    assert_null(series_add(series, &profile, 0));
    profile_free(&profile);
}

struct setting {
    const char *name;
    double early_interval, late_interval;
    int snapshots;
    bool irregular;
};

struct tally {
    int verdicts[VERDICT_COUNT], rates_covered;
    int counted; /* Trials that would fail --fail-above 0. */
    double smallest_seen;
};

enum { TRIALS = 60 };

static struct tally try_program(void (*program)(void), struct setting setting, double rate)
{
    struct tally tally = {0};
    run.early_interval = setting.early_interval;
    run.late_interval = setting.late_interval;
    for (int trial = 0; trial < TRIALS; trial++) {
        run.blocks.count = 0;
        program();
        struct series series = {0};
        for (int i = 1; i < setting.snapshots; i++) {
            double time = (i - (setting.irregular ? uniform() : 0)) / setting.snapshots;
            add_snapshot(&series, setting.irregular ? pow(time, 1.7) : time, "timer");
        }
        add_snapshot(&series, 1, setting.snapshots > 1 ? "exit" : "signal");
        series_finish(&series, NULL);
        struct leaks leaks;
        leaks_analyze(&series, (struct leaks_options){0}, &leaks);
        const struct finding *finding =
            leaks.findings.items + (*leaks.findings.items->sites.items != 0);
        tally.verdicts[finding->verdict]++;
        tally.counted += leaks.leaked_bytes + leaks.doubtful_bytes > 0;
        tally.smallest_seen = leaks.smallest_seen;
        tally.rates_covered +=
            finding->growth.rate_interval.low <= rate && rate <= finding->growth.rate_interval.high;
        leaks_free(&leaks);
        series_free(&series);
    }
    vector_free(&run.blocks);
    return tally;
}

#define PROGRAM(name)                                                                              \
    {                                                                                              \
#name, name                                                                                \
    }
struct program {
    const char *name;
    void (*run)(void);
};

static const struct setting usual = {"usual", 32768, 32768, 20, false},
                            coarse = {"coarse", 131072, 131072, 20, false},
                            coarsest = {"coarsest", 524288, 524288, 20, false},
                            coarse_start = {"coarse start", 524288, 8192, 20, false},
                            coarse_end = {"coarse end", 8192, 262144, 20, false},
                            irregular = {"irregular", 16384, 16384, 20, true},
                            dense = {"dense", 65536, 65536, 120, false},
                            three = {"three snapshots", 16384, 16384, 3, false},
                            one = {"one snapshot", 8192, 8192, 1, false};

static const struct setting fine = {"fine", 4096, 4096, 20, false};

/* The share of all trials with the verdict. No program under any setting may be further off from
 * `wanted`, which is 0 or 1, than `leeway`. */
static double share_of(const struct program *programs, const struct setting *const *settings,
                       enum verdict verdict, double wanted, double leeway)
{
    double count = 0, trials = 0;
    for (const struct program *program = programs; program->name; program++) {
        for (const struct setting *const *setting = settings; *setting; setting++) {
            int found = try_program(program->run, **setting, 0).verdicts[verdict];
            if (fabs((double)found / TRIALS - wanted) > leeway)
                fail_msg("%s, %s: %s in %d of %d trials", program->name, (*setting)->name,
                         finding_verdict_names[verdict], found, TRIALS);
            count += found;
            trials += TRIALS;
        }
    }
    print_message("%s in %.0f of %.0f trials\n", finding_verdict_names[verdict], count, trials);
    return count / trials;
}

#define PROGRAMS(...) ((const struct program[]){__VA_ARGS__, {0}})
#define SETTINGS(...) ((const struct setting *const[]){__VA_ARGS__, NULL})

/* The leeway is for chance in one cell's few trials. */
static void expect_nearly_always(const struct program *programs,
                                 const struct setting *const *settings, enum verdict verdict)
{
    assert_true(share_of(programs, settings, verdict, 1, 0.2) >= 0.95);
}

static void leaks_of_every_shape_are_found(void **state)
{
    (void)state;
    expect_nearly_always(PROGRAMS(PROGRAM(even_leak), PROGRAM(leak_freed_at_exit),
                                  PROGRAM(leak_among_churn), PROGRAM(late_leak),
                                  PROGRAM(leak_in_bursts), PROGRAM(doubling_vector),
                                  PROGRAM(square_root_leak), PROGRAM(leak_after_start_up),
                                  PROGRAM(leak_under_waves)),
                         SETTINGS(&usual, &dense, &coarse_start, &irregular), VERDICT_LEAK);
    expect_nearly_always(PROGRAMS(PROGRAM(leak_beside_a_cache), PROGRAM(backlog)),
                         SETTINGS(&fine, &irregular), VERDICT_LEAK);
}

static void leaks_of_the_stated_size_are_found(void **state)
{
    (void)state;
    const struct setting *const *settings =
        SETTINGS(&fine, &usual, &coarse, &coarsest, &irregular, &dense, &three, &one);
    expect_nearly_always(PROGRAMS(PROGRAM(leak_at_the_floor)), settings, VERDICT_LEAK);
    double counted = 0, trials = 0;
    for (; *settings; settings++) {
        struct tally tally = try_program(leak_at_the_gates_floor, **settings, 0);
        assert_int_equal(lround(tally.smallest_seen),
                         growth_least_seen((*settings)->late_interval));
        counted += tally.counted;
        trials += TRIALS;
    }
    print_message("the gate counts %.0f of %.0f\n", counted, trials);
    assert_true(counted / trials >= 0.95);
}

/* A floor that is far too high would be true, but useless. */
static void a_quarter_of_the_stated_size_is_not_enough(void **state)
{
    (void)state;
    assert_true(share_of(PROGRAMS(PROGRAM(leak_far_below_the_floor)), SETTINGS(&usual, &coarse),
                         VERDICT_LEAK, 0, 1) < 0.85);
    assert_true(try_program(leak_far_below_the_gates_floor, usual, 0).counted < 0.8 * TRIALS);
}

static void ages_alone_find_a_leak(void **state)
{
    (void)state;
    expect_nearly_always(PROGRAMS(PROGRAM(even_leak), PROGRAM(leak_among_churn), PROGRAM(late_leak),
                                  PROGRAM(leak_in_bursts), PROGRAM(leak_after_start_up),
                                  PROGRAM(square_root_leak)),
                         SETTINGS(&one, &three), VERDICT_LEAK);
    expect_nearly_always(PROGRAMS(PROGRAM(doubling_vector)), SETTINGS(&one), VERDICT_UNSURE);
}

static void noise_seldom_makes_a_leak_of_what_is_bounded(void **state)
{
    (void)state;
    const struct setting *const *settings =
        SETTINGS(&usual, &coarse, &coarsest, &coarse_start, &coarse_end, &irregular, &dense, &one);
    assert_true(share_of(PROGRAMS(PROGRAM(table), PROGRAM(cache_with_random_eviction),
                                  PROGRAM(batches), PROGRAM(aliased_batches), PROGRAM(churn)),
                         settings, VERDICT_LEAK, 0, 0.05) <= 0.002);
    assert_true(
        share_of(PROGRAMS(PROGRAM(cache_full_at_a_third), PROGRAM(cache_full_at_a_half),
                          PROGRAM(cache_that_never_evicts), PROGRAM(cache_that_stops_late),
                          PROGRAM(cache_of_random_keys), PROGRAM(slower_cache_of_random_keys)),
                 settings, VERDICT_LEAK, 0, 0.2) <= 0.01);
}

static void what_is_bounded_gets_its_own_verdict(void **state)
{
    (void)state;
    const struct setting *const *settings = SETTINGS(&usual, &irregular);
    expect_nearly_always(PROGRAMS(PROGRAM(cache_full_at_a_third), PROGRAM(cache_full_at_a_half),
                                  PROGRAM(cache_that_never_evicts)),
                         settings, VERDICT_PLATEAU);
    expect_nearly_always(PROGRAMS(PROGRAM(cache_of_random_keys), PROGRAM(cache_full_at_two_thirds)),
                         SETTINGS(&fine), VERDICT_PLATEAU);
    expect_nearly_always(PROGRAMS(PROGRAM(table), PROGRAM(cache_with_random_eviction)), settings,
                         VERDICT_STEADY);
    expect_nearly_always(PROGRAMS(PROGRAM(batches), PROGRAM(churn)), SETTINGS(&usual),
                         VERDICT_TRANSIENT);
}

/* At a true coverage of 95%, fewer than 216 of 240 has a chance of 0.05%. */
static void intervals_cover_the_true_rate(void **state)
{
    (void)state;
    int covered = 0;
    for (const struct setting *const *setting = SETTINGS(&usual, &coarse, &coarse_end, &one);
         *setting; setting++)
        covered += try_program(even_leak, **setting, 4 * MB / LENGTH).rates_covered;
    assert_in_range(covered, 216, 4 * TRIALS);
}

/* The argument, if there is one, is another seed. */
int main(int count, char **words)
{
    seed[0] = seed[1] = seed[2] = count > 1 ? strtoul(words[1], NULL, 10) : 7;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(leaks_of_every_shape_are_found),
        cmocka_unit_test(leaks_of_the_stated_size_are_found),
        cmocka_unit_test(a_quarter_of_the_stated_size_is_not_enough),
        cmocka_unit_test(ages_alone_find_a_leak),
        cmocka_unit_test(noise_seldom_makes_a_leak_of_what_is_bounded),
        cmocka_unit_test(what_is_bounded_gets_its_own_verdict),
        cmocka_unit_test(intervals_cover_the_true_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
