#include <math.h>
#include <poll.h>
#include <unistd.h>

#include "cli/shared_flags.h"
#include "cli/stop.h"
#include "common/units.h"
#include "process/process.h"
#include "util/text.h"
#include "watch/watch_feed.h"
#include "watch/watch_json.h"
#include "watch/watch_screen.h"

#define PROCESS_INTERVAL 1.0
#define TRACE_INTERVAL 0.2
#define LONGEST_WAIT 0.5

static struct watch_settings settings = {.loader = &shared.loader};
static struct watch_state state;
static int64_t interval, window = 10 * NANOSECONDS_PER_SECOND;
static size_t most_rows = 10, most_updates;
static bool shows_threads, wants_plain, wants_json;

static const struct flag flags[] = {
    {"sort", 0, "COLUMN", "live (the default), growth or allocating.", .choice = &state.order,
     (const char *const[]){"live", "growth", "allocating", NULL}},
    {"threads", 0, NULL, "Start with each thread's hot frame instead of the sites.",
     .on = &shows_threads},
    {"interval", 0, "TIME", "Between updates. The default is 1s, or 200ms for samples.",
     .positive_time = &interval},
    {"window", 0, "TIME", "What rates and hot frames cover. The default is 10s.",
     .positive_time = &window},
    {"replay", 0, NULL, "Take saved samples at the pace at which they were recorded.",
     .on = &settings.replays},
    {"plain", 0, NULL, "Print text, as when the output is not a terminal.", .on = &wants_plain},
    {"json", 0, NULL, "Print a line of JSON for each update.", .on = &wants_json},
    {"limit", 'n', "N", "The most rows in text and JSON; 0 is all. The default is 10.",
     .count = &most_rows},
    {"updates", 0, "N", "Stop after this many updates.", .count = &most_updates},
    {0},
};

static void tell_saved(const struct source *source, const char *path)
{
    (void)source;
    fprintf(stderr, "heapsamp: wrote %s\n", text_printable(path));
}

static void save(const struct watch_feed *feed)
{
    struct error *error = feed->save(tell_saved);
    if (error)
        error_print(error);
}

/* Returns whether the user wants to go on. */
static bool tend_screen(const struct watch_feed *feed, bool is_updated)
{
    enum watch_request request;
    while ((request = watch_screen_take_keys(&state)) == WATCH_SAVE)
        save(feed);
    watch_screen_draw(&state, is_updated);
    return request != WATCH_QUIT;
}

/* Returns whether the output still has a reader. */
static bool print_update(void)
{
    static const char *last_warning;
    if (state.warning && state.warning != last_warning)
        error_warn("%s", state.warning);
    last_warning = state.warning;
    (wants_json ? watch_json_print : watch_text_print)(&state, most_rows ?: SIZE_MAX, stdout);
    return fflush(stdout) == 0;
}

static struct error *follow(const struct watch_feed *feed)
{
    for (size_t updates = 0; !stop_is_asked();) {
        struct watch_next next = {.wait = LONGEST_WAIT};
        if (!state.ending)
            TRY(feed->step((double)process_now() / NANOSECONDS_PER_SECOND, &state, &next));
        updates += next.is_updated;
        bool goes_on = settings.is_on_screen
                           ? tend_screen(feed, next.is_updated)
                           : (!next.is_updated || print_update()) && !state.ending;
        if (!goes_on || (most_updates && updates >= most_updates))
            break;
        struct pollfd wanted[] = {
            {next.wants_input ? STDIN_FILENO : -1, POLLIN, 0},
            {settings.is_on_screen ? watch_screen_descriptor() : -1, POLLIN, 0}};
        poll(wanted, COUNT_OF(wanted), ceil(1000 * fmin(next.wait, LONGEST_WAIT)));
    }
    return NULL;
}

static struct error *run(struct invocation *invocation)
{
    const char *target = invocation->operands[0];
    bool is_trace = strcmp(target, "-") == 0;
    if (settings.replays && !is_trace)
        return error_new("--replay is for saved samples: heapsamp watch --replay - < FILE");
    if (is_trace && shared.loader.filter.patterns.count)
        error_warn("--focus, --ignore and --hide have no effect on watch -");
    settings.window = (double)window / NANOSECONDS_PER_SECOND;
    settings.interval = interval   ? (double)interval / NANOSECONDS_PER_SECOND
                        : is_trace ? TRACE_INTERVAL
                                   : PROCESS_INTERVAL;
    settings.live_folder = shared.live_folder;
    settings.with_children = shared.with_children;
    state.page = shows_threads ? WATCH_THREADS : WATCH_SITES;
    const struct watch_feed *feed = is_trace ? &watch_trace_feed : &watch_process_feed;
    TRY(feed->open(target, &settings, &state));

    stop_listen();
    settings.is_on_screen = !wants_plain && !wants_json && watch_screen_open();
    struct error *error = follow(feed);
    watch_screen_close();
    if (state.ending && !is_trace)
        fprintf(stderr, "heapsamp: %s\n", state.ending);
    feed->close();
    activity_free(&state.activity);
    hot_frames_free(&state.groups);
    blame_free(state.blame);
    return error;
}

const struct command watch_command = {
    .name = "watch",
    .operands = "PID|-",
    .summary = "Follow a running process in the terminal",
    .description =
        "Shows the live bytes, growth and allocation rate of each site in a process that\n"
        "is under 'heapsamp run' or 'attach', or HEAP_PROFILE_LIVE=1, summed with its\n"
        "descendants. A second view shows each thread's hot frame: the deepest that\n"
        "accounts for most of its bytes.\n"
        "With -, that view is of bpftrace's stack samples on standard input.\n"
        "\n"
        "Keys: l, g and a sort; t changes the view; arrows move; Enter opens a stack;\n"
        "d writes a snapshot; q quits.",
    .example = "heapsamp watch 4242\n"
               "bpftrace -e 'profile:hz:99 /pid == 4242/ {\n"
               "    printf(\"%lld %d %s\\n\", elapsed, tid, ustack) }' | heapsamp watch -",
    .flags = {flags, target_flags, children_flags, load_flags, blame_flags},
    .common = {"sort", "interval", "json"},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
