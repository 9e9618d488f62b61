#include <math.h>

#include "common/units.h"
#include "process/target.h"
#include "watch/watch_feed.h"

/* The ring of recent samples is small, so it is emptied more often than the view changes. */
#define RING_SECONDS 0.05

/* A large profile is read less often, to take at most 1/TIME_SHARE of a processor. */
enum { TIME_SHARE = 4 };

static struct {
    const struct watch_settings *settings;
    struct source source;
    const char *run; /* The run that the state describes. */
    double due, first_sample_time;
    bool was_following;
    uint64_t next_sample, sampled_run;
    struct live_copy_samples unplaced; /* Their sites may be newer than the last snapshot. */
    struct hot_window window;
} feed;

static struct error *open_process(const char *target, const struct watch_settings *settings,
                                  struct watch_state *state)
{
    (void)state;
    feed.settings = settings;
    return target_open_running(target, settings->live_folder, &feed.source);
}

static void collect_samples(void)
{
    if (feed.sampled_run != feed.source.run.id)
        feed.next_sample = feed.unplaced.count = 0;
    feed.sampled_run = feed.source.run.id;
    bool is_first = !feed.next_sample;
    live_read_samples(feed.source.file, &feed.next_sample, &feed.unplaced);
    /* What the ring had lost before then is unknown. */
    if (is_first)
        feed.first_sample_time = feed.next_sample > feed.unplaced.count && feed.unplaced.count
                                     ? (double)feed.unplaced.items[0].time / NANOSECONDS_PER_SECOND
                                     : 0;
}

static void update_groups(struct watch_state *state)
{
    struct activity *activity = &state->activity;
    for (size_t i = 0; i < feed.unplaced.count; i++) {
        const struct live_sample *sample = &feed.unplaced.items[i];
        const struct activity_site *site = activity_site(activity, sample->site);
        if (site)
            vector_push(&feed.window.samples,
                        {(double)sample->time / NANOSECONDS_PER_SECOND, sample->bytes,
                         (uint32_t)sample->thread_id, site->thread, site->path});
    }
    feed.unplaced.count = 0;
    state->group_span = fmin(feed.settings->window, activity->elapsed - feed.first_sample_time);
    hot_frames_slide(&feed.window, activity->elapsed - feed.settings->window, INFINITY);
    hot_frames_find(&feed.window, &activity->paths, HOT_BY_WEIGHT, &state->groups);
}

static struct error *update(struct watch_state *state)
{
    struct profile profile;
    TRY(loader_read_process(feed.settings->loader, &feed.source, &profile));
    const struct snapshot *snapshot = &profile.snapshot;
    if (feed.run != snapshot->run) {
        activity_free(&state->activity);
        feed.window.samples.count = 0;
    }
    feed.run = snapshot->run;
    /* The profile of a process that has ended is as old as its last change. */
    profile.snapshot.elapsed = fmax(snapshot->elapsed, state->activity.elapsed);
    activity_update(&state->activity, &profile, feed.settings->window);
    activity_sort(&state->activity, state->order);
    update_groups(state);
    blame_free(state->blame);
    state->blame = blame_new(&profile, &feed.settings->loader->blame_rules);
    state->pid = feed.source.process.pid ?: snapshot->pid;
    state->command = snapshot->command;
    state->rss = snapshot->memory.rss ?: state->rss;
    state->peak = snapshot->peak.bytes;
    state->interval = snapshot->sampling.exact ? 0 : snapshot->sampling.interval;
    state->warning = snapshot_lacks_blocks(snapshot)
                         ? "Some allocations could not be recorded, so figures are too low."
                         : NULL;
    profile_free(&profile);
    return NULL;
}

static struct error *step(double now, struct watch_state *state, struct watch_turn *turn)
{
    *turn = (struct watch_turn){.wait = fmin(RING_SECONDS, feed.settings->interval)};
    bool is_following = target_follow(&feed.source, feed.settings->live_folder),
         has_ended = !is_following && target_has_ended(&feed.source);
    collect_samples();
    if (now < feed.due && !has_ended)
        return NULL;
    uint64_t began = process_clock(CLOCK_THREAD_CPUTIME_ID);
    /* The first reading also opens the binaries, which the next need not. */
    bool is_first = !feed.run;
    TRY(update(state));
    double cost = is_first ? 0
                           : (double)(process_clock(CLOCK_THREAD_CPUTIME_ID) - began) /
                                 NANOSECONDS_PER_SECOND;
    feed.due = now + fmax(feed.settings->interval, TIME_SHARE * cost);
    turn->is_updated = true;
    /* One miss may be an exec, or the last moments of an exit. */
    if (has_ended)
        state->ending = target_ending(&feed.source);
    else if (!is_following && !feed.was_following)
        state->warning = target_ending(&feed.source);
    feed.was_following = is_following;
    return NULL;
}

static struct error *save(const char **path)
{
    return target_save(&feed.source, path);
}

static void close_process(void)
{
    source_close(&feed.source);
    vector_free(&feed.unplaced);
    vector_free(&feed.window.samples);
}

const struct watch_feed watch_process_feed = {open_process, step, save, close_process};
