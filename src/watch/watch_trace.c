#include <errno.h>
#include <math.h>
#include <poll.h>
#include <unistd.h>

#include "codec/trace/bpftrace.h"
#include "common/units.h"
#include "util/intern.h"
#include "util/lines.h"
#include "watch/watch_feed.h"

enum { BLOCK_BYTES = 64 << 10, MOST_WARNINGS = 3 };

static struct {
    const struct watch_settings *settings;
    VECTOR(char) text;
    size_t taken, line_number, bad_lines;
    bool is_at_end;
    struct bpftrace_parser parser;
    const struct bpftrace_sample *held; /* Parsed, but not yet due. */

    struct hot_window window;
    struct frame_list frames;
    size_t samples, samples_shown;
    /* The first two are the trace's times, and the others the caller's. */
    double origin, latest, replay_origin, last_update;
    double next_update; /* In the trace's time. */
} feed;

static struct error *open_trace(const char *target, const struct watch_settings *settings,
                                struct watch_state *state)
{
    (void)target;
    feed.settings = settings;
    state->is_trace = true;
    state->page = WATCH_THREADS;
    if (isatty(STDIN_FILENO))
        return error_new(
            "watch - reads bpftrace's stack samples from a pipe or a file, not from a terminal");
    return NULL;
}

static struct error *read_more(void)
{
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) <= 0)
        return NULL;
    feed.text.count -= feed.taken;
    if (feed.taken)
        memmove(feed.text.items, feed.text.items + feed.taken, feed.text.count);
    feed.taken = 0;
    if (feed.text.count > LINES_MAX_BYTES)
        return error_new("standard input:%zu: the line is too long for a stack sample",
                         feed.line_number + 1);
    ssize_t length = read(STDIN_FILENO, vector_extend(&feed.text, BLOCK_BYTES), BLOCK_BYTES);
    feed.text.count -= BLOCK_BYTES - (length > 0 ? length : 0);
    feed.is_at_end = length == 0;
    if (length < 0 && errno != EINTR && errno != EAGAIN)
        return error_new("standard input: cannot read: %s", strerror(errno));
    return NULL;
}

/* The next sample in the text that has been read, or NULL. */
static const struct bpftrace_sample *parse_sample(void)
{
    const struct bpftrace_sample *sample = NULL;
    while (!sample && feed.taken < feed.text.count) {
        const char *start = feed.text.items + feed.taken, *end = feed.text.items + feed.text.count;
        const char *newline = memchr(start, '\n', end - start);
        if (!newline && !feed.is_at_end)
            return NULL;
        struct cursor line = {start, newline ? newline + 1 : end};
        feed.taken += cursor_size(line);
        feed.line_number++;
        struct error *error = bpftrace_feed(&feed.parser, line, &sample);
        if (error && feed.bad_lines++ < MOST_WARNINGS)
            error_warn("standard input:%zu: %s", feed.line_number, error_message(error));
        error_free(error);
    }
    return sample ?: feed.is_at_end ? bpftrace_finish(&feed.parser) : NULL;
}

static void add_sample(const struct bpftrace_sample *sample, double time, struct paths *paths)
{
    feed.frames.count = 0;
    for (size_t i = 0; i < sample->frames.count; i++) {
        const struct trace_frame *frame = &sample->frames.items[i];
        /* A caller's offset tells its call sites apart, as a line would. The leaf's is only noise.
         */
        vector_push(&feed.frames,
                    {.function = frame->function ?: intern_format("0x%lx", frame->address),
                     .module = frame->module,
                     .line = i ? frame->offset : 0,
                     .unresolved = !frame->function});
    }
    feed.samples++;
    feed.latest = fmax(feed.latest, time);
    if (feed.frames.count)
        vector_push(&feed.window.samples, {time, sample->count, sample->thread, NULL,
                                           paths_add(paths, feed.frames.items, feed.frames.count,
                                                     KIND_MALLOC, CUT_NONE)});
}

static void update(double now, struct watch_state *state, struct watch_next *next)
{
    struct activity *activity = &state->activity;
    activity->elapsed = feed.latest - feed.origin;
    activity->span = state->group_span = fmin(feed.settings->window, activity->elapsed);
    hot_frames_slide(&feed.window, feed.latest - feed.settings->window, feed.latest);
    hot_frames_find(&feed.window, &activity->paths, HOT_BY_THREADS, &state->groups);
    feed.samples_shown = feed.samples;
    feed.last_update = now;
    next->is_updated = true;
}

/* Returns whether the held sample was taken. If not, `next` says what comes first. */
static bool take_held(double now, struct watch_state *state, struct watch_next *next)
{
    const struct watch_settings *settings = feed.settings;
    double time = feed.held->timed ? (double)feed.held->time / NANOSECONDS_PER_SECOND : feed.latest;
    /* Time that goes far back begins another trace. */
    if (!feed.samples || time < feed.latest - settings->window) {
        feed.origin = feed.latest = time;
        feed.replay_origin = now;
        feed.next_update = time + settings->interval;
    }
    if (time >= feed.next_update) {
        feed.next_update = time + settings->interval;
        if (!settings->is_on_screen) {
            update(now, state, next);
            return false;
        }
    }
    double early = settings->replays ? (time - feed.origin) - (now - feed.replay_origin) : 0;
    next->wait = fmin(fmax(early, 0), settings->interval);
    if (early <= 0)
        add_sample(feed.held, time, &state->activity.paths);
    return early <= 0;
}

static struct error *step(double now, struct watch_state *state, struct watch_next *next)
{
    *next = (struct watch_next){0};
    if (!feed.held)
        TRY(read_more());
    while ((feed.held = feed.held ?: parse_sample()) && take_held(now, state, next))
        feed.held = NULL;
    if (feed.held && !feed.settings->is_on_screen)
        return NULL;
    if (!feed.held && feed.is_at_end) {
        if (!feed.samples)
            return error_new("standard input has no stack samples; 'heapsamp watch --help' shows "
                             "how to make them");
        update(now, state, next);
        state->ending = "the input has ended";
        return NULL;
    }
    if (!feed.held)
        *next = (struct watch_next){.wants_input = true, .wait = feed.settings->interval};
    if (feed.settings->is_on_screen && feed.samples != feed.samples_shown &&
        now >= feed.last_update + feed.settings->interval)
        update(now, state, next);
    return NULL;
}

static void close_trace(void)
{
    bpftrace_free(&feed.parser);
    vector_free(&feed.text);
    vector_free(&feed.frames);
    vector_free(&feed.window.samples);
}

const struct watch_feed watch_trace_feed = {open_trace, step, NULL, close_trace};
