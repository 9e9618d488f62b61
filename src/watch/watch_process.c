#include <math.h>

#include "common/units.h"
#include "series/service.h"
#include "watch/watch_feed.h"

/* The ring of recent samples is small, so it is emptied more often than the view changes. */
#define RING_SECONDS 0.05

/* A large profile is read less often, to take at most 1/TIME_SHARE of a processor. */
enum { TIME_SHARE = 4 };

/* The recent samples of one process. */
struct ring {
    uint64_t run, next_sample;
    struct live_copy_samples unplaced; /* Their sites may be newer than the last snapshot. */
};

static struct {
    const struct watch_settings *settings;
    struct service service;
    const char *run; /* The first process's run that the state describes. */
    double due, first_sample_time;
    bool was_following;
    VECTOR(struct ring) rings; /* By source. */
    struct hot_window window;
} feed;

static struct error *open_process(const char *target, const struct watch_settings *settings,
                                  struct watch_state *state)
{
    (void)state;
    feed.settings = settings;
    return service_open(
        target,
        (struct service_options){settings->live_folder, .with_children = settings->with_children},
        &feed.service);
}

/* Sources come and go, so a ring is moved to its source's index. */
static struct ring *ring_of(size_t index)
{
    const uint64_t run = feed.service.sources.items[index].run.id;
    size_t at = index;
    while (at < feed.rings.count && feed.rings.items[at].run != run)
        at++;
    if (at == feed.rings.count)
        vector_push(&feed.rings, {.run = run});
    const struct ring found = feed.rings.items[at];
    feed.rings.items[at] = feed.rings.items[index];
    feed.rings.items[index] = found;
    return &feed.rings.items[index];
}

static void drop_rings_from(size_t count)
{
    for (; feed.rings.count > count; feed.rings.count--)
        vector_free(&feed.rings.items[feed.rings.count - 1].unplaced);
}

static void collect_samples(void)
{
    for (size_t i = 0; i < feed.service.sources.count; i++) {
        struct ring *ring = ring_of(i);
        const bool is_first = !ring->next_sample;
        live_read_samples(feed.service.sources.items[i].file, &ring->next_sample, &ring->unplaced);
        /* What the ring had lost before then is unknown. */
        if (is_first && !i)
            feed.first_sample_time =
                ring->next_sample > ring->unplaced.count && ring->unplaced.count
                    ? (double)ring->unplaced.items[0].time / NANOSECONDS_PER_SECOND
                    : 0;
    }
}

/* `lag` is how much later than the first process this one began to record. */
static void place_samples(const struct activity *activity, size_t process, double lag)
{
    struct live_copy_samples *unplaced = &ring_of(process)->unplaced;
    for (size_t i = 0; i < unplaced->count; i++) {
        const struct live_sample *sample = &unplaced->items[i];
        const struct activity_site *site = activity_site(activity, process, sample->site);
        if (site)
            vector_push(&feed.window.samples,
                        {(double)sample->time / NANOSECONDS_PER_SECOND + lag, sample->bytes,
                         (uint32_t)sample->thread_id, site->thread, site->path});
    }
    unplaced->count = 0;
}

static void update_groups(struct watch_state *state, const struct profile *profiles)
{
    struct activity *activity = &state->activity;
    for (size_t i = 0; i < feed.service.sources.count; i++)
        place_samples(activity, i, profiles->snapshot.elapsed - profiles[i].snapshot.elapsed);
    drop_rings_from(feed.service.sources.count);
    state->group_span = fmin(feed.settings->window, activity->elapsed - feed.first_sample_time);
    hot_frames_slide(&feed.window, activity->elapsed - feed.settings->window, INFINITY);
    hot_frames_find(&feed.window, &activity->paths, HOT_BY_WEIGHT, &state->groups);
}

static void update_totals(struct watch_state *state, const struct profile *profiles)
{
    int64_t rss = 0;
    state->pid = feed.service.sources.items->process.pid ?: profiles->snapshot.pid;
    state->command = profiles->snapshot.command;
    state->process_count = feed.service.sources.count;
    state->peak = state->interval = 0;
    state->warning = NULL;
    for (size_t i = 0; i < state->process_count; i++) {
        const struct snapshot *snapshot = &profiles[i].snapshot;
        rss += snapshot->memory.rss;
        state->peak += snapshot->peak.bytes;
        if (!snapshot->sampling.exact && snapshot->sampling.interval > state->interval)
            state->interval = snapshot->sampling.interval;
        if (snapshot_lacks_blocks(snapshot))
            state->warning = "Some allocations could not be recorded, so figures are too low.";
    }
    state->rss = rss ?: state->rss;
}

static struct error *update(struct watch_state *state)
{
    struct service_profiles profiles;
    TRY(service_read(&feed.service, feed.settings->loader, &profiles));
    struct snapshot *first = &profiles.items->snapshot;
    if (feed.run != first->run) {
        activity_free(&state->activity);
        feed.window.samples.count = 0;
    }
    feed.run = first->run;
    /* The profile of a process that has ended is as old as its last change. */
    first->elapsed = fmax(first->elapsed, state->activity.elapsed);
    activity_update(&state->activity, profiles.items, profiles.count, feed.settings->window);
    activity_sort(&state->activity, state->order);
    update_groups(state, profiles.items);
    update_totals(state, profiles.items);
    struct profile sum;
    TRY(service_sum(&profiles, &sum));
    blame_free(state->blame);
    state->blame = blame_new(&sum, &feed.settings->loader->blame_rules);
    profile_free(&sum);
    return NULL;
}

static struct error *step(double now, struct watch_state *state, struct watch_next *next)
{
    *next = (struct watch_next){.wait = fmin(RING_SECONDS, feed.settings->interval)};
    bool is_following = service_follow(&feed.service, feed.settings->loader),
         has_ended = !is_following && live_process_has_ended(feed.service.sources.items);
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
    next->is_updated = true;
    /* One miss may be an exec, or the last moments of an exit. */
    if (has_ended)
        state->ending = live_process_ending(feed.service.sources.items);
    else if (!is_following && !feed.was_following)
        state->warning = live_process_ending(feed.service.sources.items);
    feed.was_following = is_following;
    return NULL;
}

static struct error *save(void (*saved)(const struct source *source, const char *path))
{
    return service_save(&feed.service, NULL, saved);
}

static void close_process(void)
{
    service_close(&feed.service);
    drop_rings_from(0);
    vector_free(&feed.rings);
    vector_free(&feed.window.samples);
}

const struct watch_feed watch_process_feed = {open_process, step, save, close_process};
