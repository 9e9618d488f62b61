/* The model of growth and the kind of program, on cases that lie to either side of each parameter.
 * test_leaks.c measures the error rates that result. */
#include "unit.h"

#include <math.h>

#include "analysis/leak/growth.h"
#include "analysis/leak/program_kind.h"

enum { POINTS = 201 };
#define MB 1e6

static double even(double time, double unused)
{
    (void)unused;
    return time;
}

static double power(double time, double exponent)
{
    return pow(time, exponent);
}

static double saturating(double time, double speed)
{
    return 1 - exp(-speed * time);
}

static double stopping(double time, double end)
{
    return fmin(time, end);
}

static double starting(double time, double start)
{
    return fmax(0, time - start);
}

static double after_start_up(double time, double length)
{
    return 20 * fmin(1, time / length) + time;
}

static double trickling_on(double time, double share)
{
    return fmin(1, time / 0.7) + share * fmax(0, time - 0.7) / 0.3;
}

static double in_steps(double time, double count)
{
    return floor(time * count + 0.5) / count;
}

static double three_bursts(double time, double gap)
{
    return (time > 0.7) + (time > 0.7 - gap) + (time > 0.7 - 2 * gap);
}

static double under_waves(double time, double height)
{
    return time + height * fmod(time * 20 + 0.001, 1);
}

static const struct example {
    const char *name;
    double (*curve)(double time, double parameter);
    double parameter, bytes;
    double samples, turnover; /* No samples: exact. */
    enum shape shape;
} examples[] = {
    {"under 8 KiB", even, 0, 7000, 0, 0, SHAPE_FLAT},
    {"over 8 KiB", even, 0, 9000, 0, 0, SHAPE_GROWING},
    {"a square root", power, 0.5, MB, 0, 0, SHAPE_GROWING},
    {"a fifth root", power, 0.2, MB, 0, 0, SHAPE_GROWING},
    {"a cache 86% full", saturating, 2, MB, 0, 0, SHAPE_SLOWING},
    {"a cache 95% full", saturating, 3, MB, 0, 0, SHAPE_FADING},
    {"a cache 98% full, sampled", saturating, 4, MB, 150, 0, SHAPE_FADING},
    {"the same on few samples", saturating, 4, MB, 25, 0, SHAPE_NOISY},
    {"stops at 80%", stopping, 0.8, MB, 0, 0, SHAPE_LEVELLED},
    {"stops at 93%", stopping, 0.93, MB, 0, 0, SHAPE_GROWING},
    {"starts at 80%", starting, 0.8, MB, 0, 0, SHAPE_GROWING},
    {"starts at 90%", starting, 0.9, MB, 0, 0, SHAPE_BRIEF},
    {"after a long start-up", after_start_up, 0.3, MB, 0, 0, SHAPE_GROWING},
    {"stops, but for dust", trickling_on, 0.035, MB, 0, 0, SHAPE_LEVELLED},
    {"slows to a trickle", trickling_on, 0.068, MB, 0, 0, SHAPE_FADING},
    {"two steps", in_steps, 2, MB, 0, 0, SHAPE_BRIEF},
    {"three steps", in_steps, 3, MB, 0, 0, SHAPE_GROWING},
    {"a pause of 1.5 gaps", three_bursts, 0.2, MB, 0, 0, SHAPE_GROWING},
    {"a pause of 2.5 gaps", three_bursts, 0.12, MB, 0, 0, SHAPE_LEVELLED},
    {"under low waves", under_waves, 0.4, MB, 0, 0, SHAPE_GROWING},
    {"under high waves", under_waves, 0.7, MB, 0, 0, SHAPE_LEVELLED},
    {"8 samples", even, 0, MB, 8, 0, SHAPE_NOISY},
    {"16 samples", even, 0, MB, 16, 0, SHAPE_GROWING},
    {"5 samples, and a pause", stopping, 0.6, MB, 5 / 0.6, 0, SHAPE_NOISY},
    {"9 samples, and a pause", stopping, 0.6, MB, 9 / 0.6, 0, SHAPE_LEVELLED},
    {"replaced: 2 deviations", even, 0, MB, 24, 1, SHAPE_FLAT},
    {"replaced: 3 deviations", even, 0, MB, 54, 1, SHAPE_NOISY},
    {"replaced: 6 deviations", even, 0, MB, 216, 1, SHAPE_GROWING},
};

static struct growth growth_of_example(const struct example *example)
{
    double time[POINTS], bytes[POINTS], variance[POINTS];
    for (int i = 0; i < POINTS; i++) {
        time[i] = (double)i / (POINTS - 1);
        bytes[i] = example->bytes * example->curve(time[i], example->parameter);
        variance[i] = example->samples ? bytes[i] * example->bytes / example->samples : 0;
    }
    return growth_of(
        &(struct curve){time, bytes, variance, .count = POINTS, .turnover = example->turnover});
}

static void each_curve_has_its_shape(void **state)
{
    (void)state;
    size_t wrong = 0;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        enum shape shape = growth_of_example(&examples[i]).shape;
        if (shape != examples[i].shape)
            print_error("%s: shape %d, not %d\n", examples[i].name, shape, examples[i].shape);
        wrong += shape != examples[i].shape;
    }
    assert_int_equal(wrong, 0);
}

static void a_start_up_is_no_part_of_the_leak(void **state)
{
    (void)state;
    struct growth growth =
        growth_of_example(&(struct example){"", after_start_up, 0.3, .bytes = MB});
    assert_in_range(growth.bytes, 0.99 * MB, 1.01 * MB);
    assert_false(growth.is_slowing);
    growth = growth_of_example(&(struct example){"", power, 0.5, .bytes = MB});
    assert_true(growth.is_slowing);
    assert_in_range(growth.bytes, 0.99 * MB, 1.01 * MB);
}

static void a_service_is_idle_and_a_job_is_not(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        struct activity_record activity;
        enum program_kind kind;
    } cases[] = {
        {"8% idle", {1, .cpu = 0.92, .waits = 100}, PROGRAM_JOB},
        {"15% idle", {1, .cpu = 0.85, .waits = 100}, PROGRAM_WAITS},
        {"on a busy machine", {1, .cpu = 0.3, .queued = 0.65, .waits = 100}, PROGRAM_JOB},
        {"overloaded, short turns", {1, .cpu = 0.2, .queued = 0.8, .waits = 250}, PROGRAM_WAITS},
        {"overloaded, long turns", {1, .cpu = 0.3, .queued = 0.7, .waits = 250}, PROGRAM_JOB},
        {"overloaded, few turns", {1, .cpu = 0.05, .queued = 0.95, .waits = 150}, PROGRAM_JOB},
        {"overloaded, reads",
         {1, .cpu = 0.2, .queued = 0.8, .waits = 250, .disk_bytes = 1 << 20},
         PROGRAM_JOB},
        {"short turns, never idle", {1, .cpu = 0.9, .queued = 0.1, .waits = 5000}, PROGRAM_JOB},
        {"often preempted", {1, .cpu = 0.3, .preemptions = 170, .waits = 100}, PROGRAM_JOB},
        {"seldom preempted", {1, .cpu = 0.3, .preemptions = 120, .waits = 100}, PROGRAM_WAITS},
        {"reads 14 MB", {1, .cpu = 0.3, .disk_bytes = 14000000, .waits = 100}, PROGRAM_JOB},
        {"reads 10 MB", {1, .cpu = 0.3, .disk_bytes = 10000000, .waits = 100}, PROGRAM_WAITS},
        {"waits 4 times", {1, .cpu = 0.3, .waits = 4}, PROGRAM_JOB},
        {"waits 6 times", {1, .cpu = 0.3, .waits = 6}, PROGRAM_WAITS},
        {"fed buffers", {1, .cpu = 0.3, .waits = 100, .pipe_bytes = 400000}, PROGRAM_JOB},
        {"fed requests", {1, .cpu = 0.3, .waits = 100, .pipe_bytes = 150000}, PROGRAM_WAITS},
        {"listens", {1, .cpu = 1, .listens = true}, PROGRAM_LISTENS},
        {"an old snapshot", {.age = 0}, PROGRAM_UNKNOWN},
    };
    struct series_point point = {.trigger = "exit"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct series series = {.points = {&point, 1, 1}, .last.activity = cases[i].activity};
        if (program_kind_of(&series) != cases[i].kind)
            fail_msg("%s", cases[i].name);
        series.was_signalled = true;
        assert_int_not_equal(program_kind_of(&series), PROGRAM_JOB);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_curve_has_its_shape),
        cmocka_unit_test(a_start_up_is_no_part_of_the_leak),
        cmocka_unit_test(a_service_is_idle_and_a_job_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
