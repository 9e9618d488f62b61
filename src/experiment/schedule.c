#include "experiment/schedule.h"

#include <math.h>

#include "process/process.h"

enum {
    IDLE_WAIT = 50000000,
    LEAST_REFERENCE_VISITS = 5, /* In a round. */
};

/* At each round, the weight of earlier samples is multiplied by this. */
#define FADING 0.8
/* Lines colder than this share of the hottest get no rounds: too few to learn anything from. */
#define COLDEST 0.02

/* The speed-ups to try, in the order that tells most in a short run. */
static const uint16_t percents[] = {50, 100, 25, 75, 10};

/* The slowest of the points that are visited regularly; failing that, the fastest. */
static bool choose_reference(struct schedule *schedule, const struct monitor *monitor)
{
    uint64_t now = process_now(), chosen = 0, counts[CAUSAL_MAX_POINTS] = {0};
    for (size_t i = 0, count = monitor_point_count(monitor); i < count; i++) {
        counts[i] = CAUSAL_LOAD(monitor->region->points[i].done.count);
        uint64_t visits = counts[i] - schedule->visits[i];
        if (chosen < LEAST_REFERENCE_VISITS ? visits > chosen
                                            : visits >= LEAST_REFERENCE_VISITS && visits < chosen) {
            chosen = visits;
            schedule->reference =
                (struct reference_point){i, (now - schedule->visits_read_at) / visits};
        }
    }
    if (chosen) {
        memcpy(schedule->visits, counts, sizeof(counts));
        schedule->visits_read_at = now;
    }
    return chosen;
}

/* Lines get rounds in proportion to the square root of their recent samples: the critical line is
 * often not the hottest. Taking turns, rather than drawing lots, serves a short run better. */
static causal_line choose_line(struct schedule *schedule, const struct line_table *table)
{
    size_t count = table->lines.count;
    vector_extend(&schedule->lines, count - schedule->lines.count);
    struct line_turns *lines = schedule->lines.items;
    double hottest = 0, total = 0;
    for (size_t i = 0; i < count; i++) {
        struct line_turns *line = &lines[i];
        line->recent = FADING * line->recent + table->lines.items[i].count - line->counted;
        line->counted = table->lines.items[i].count;
        hottest = fmax(hottest, line->recent);
    }
    struct line_turns *chosen = NULL;
    for (struct line_turns *line = lines; line < lines + count; line++) {
        if (line->counted < SCHEDULE_LEAST_SAMPLES || line->recent <= COLDEST * hottest)
            continue;
        double weight = sqrt(line->recent / hottest);
        line->deficit += weight;
        total += weight;
        if (!chosen || line->deficit > chosen->deficit)
            chosen = line;
    }
    if (!chosen)
        return CAUSAL_NO_LINE;
    chosen->deficit -= total;
    return (causal_line)(chosen - lines + 1);
}

/* A line that runs without a break stops every other thread if it is made to cost nothing. */
static uint16_t next_percent(struct line_turns *line)
{
    uint16_t percent = percents[line->trials++ % COUNT_OF(percents)];
    return percent == 100 && line->has_stalled ? next_percent(line) : percent;
}

static void add_to_round(struct schedule *schedule, causal_line line, int percent)
{
    schedule->round[schedule->left++] =
        (union causal_experiment){.line = line, .percent = (uint16_t)percent};
}

/* The round's experiments are run last to first. */
static void plan_round(struct schedule *schedule, struct monitor *monitor)
{
    causal_line line = choose_line(schedule, &monitor->table);
    if (!line || !choose_reference(schedule, monitor))
        return;
    struct line_turns *turns = &schedule->lines.items[line - 1];
    if (schedule->fixed_percent == SCHEDULE_ANY_SPEEDUP) {
        add_to_round(schedule, line, next_percent(turns));
        add_to_round(schedule, line, 0);
        add_to_round(schedule, line, next_percent(turns));
    } else {
        bool is_odd = turns->trials++ % 2;
        add_to_round(schedule, line, is_odd ? schedule->fixed_percent : 0);
        add_to_round(schedule, line, is_odd ? 0 : schedule->fixed_percent);
    }
}

bool schedule_run_next(struct schedule *schedule, struct monitor *monitor,
                       struct coz_profile *profile)
{
    if (!schedule->visits_read_at)
        schedule->visits_read_at = process_now();
    for (;;) {
        if (!schedule->left)
            plan_round(schedule, monitor);
        if (!schedule->left) {
            if (!monitor_wait(monitor, IDLE_WAIT))
                return false;
            continue;
        }
        union causal_experiment experiment = schedule->round[--schedule->left];
        enum trial_outcome outcome =
            trial_run(monitor, experiment, schedule->reference, schedule->length, profile);
        if (outcome != TRIAL_STALLED)
            return outcome == TRIAL_DONE;
        schedule->lines.items[experiment.line - 1].has_stalled |= experiment.percent == 100;
        schedule->left = 0;
    }
}

void schedule_free(struct schedule *schedule)
{
    vector_free(&schedule->lines);
}
