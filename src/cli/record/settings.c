#include "cli/record/settings.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/units.h"
#include "process/find.h"
#include "series/series_room.h"
#include "util/intern.h"
#include "util/map.h"
#include "util/text.h"

#define DEFAULT_PREFIX "heap"
#define NOT_GIVEN SIZE_MAX

enum { DEFAULT_SNAPSHOTS = 32 };

static size_t snapshots = NOT_GIVEN;
bool settings_is_quiet;

const struct flag settings_flags[] = {
    {"snapshots", 0, "N",
     "How many snapshots to keep of each process, spread over its life. The default is 32, or 20 "
     "if they are large. With --time-interval, none are gathered besides the timer's.",
     .count = &snapshots},
    {"quiet", 'q', NULL, "Print no summary.", .on = &settings_is_quiet},
    {0},
};

struct flag settings_option_flags[OPTION_COUNT + 1];
static const char *option_texts[OPTION_COUNT];
static int option_toggles[OPTION_COUNT];

static __attribute__((constructor)) void make_option_flags(void)
{
    static const char *const values[] = {
        [OPTION_IS_PATH] = "DIR",      [OPTION_IS_SIZE] = "SIZE",
        [OPTION_IS_TIME] = "TIME",     [OPTION_IS_SIGNAL] = "NAME",
        [OPTION_IS_LEVEL] = "N",       [OPTION_IS_COUNT] = "N",
        [OPTION_IS_DEPTH] = "N",       [OPTION_IS_SAMPLE_INTERVAL] = "SIZE",
        [OPTION_IS_UNWINDER] = "NAME", [OPTION_IS_AUTO_TIME] = "TIME",
        [OPTION_IS_FREQUENCY] = "N",
    };
    static char helps[OPTION_COUNT][160];
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_spec *spec = &options_table[id];
        snprintf(helps[id], sizeof(helps[id]), "%c%s (%s).", toupper(*spec->help), spec->help + 1,
                 spec->variable);
        settings_option_flags[id] =
            (struct flag){.name = spec->flag, .value = values[spec->kind], .help = helps[id]};
        option_toggles[id] = -1;
        if (spec->kind == OPTION_IS_BOOLEAN)
            settings_option_flags[id].toggle = &option_toggles[id];
        else
            settings_option_flags[id].text = &option_texts[id];
    }
    settings_option_flags[OPTION_PREFIX].letter = 'o';
    settings_option_flags[OPTION_PREFIX].value = "PREFIX";
    settings_option_flags[OPTION_CPU_FILE].value = "FILE";
}

void settings_set(enum option_id id, const char *text, bool overwrite)
{
    setenv(options_table[id].variable, text, overwrite);
}

int64_t settings_value(enum option_id id)
{
    const struct option_spec *spec = &options_table[id];
    int64_t value;
    if (!options_parse(spec, getenv(spec->variable) ?: spec->fallback, &value))
        options_parse(spec, spec->fallback, &value);
    return value;
}

struct error *settings_export(void)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_spec *spec = &options_table[id];
        const char *text = option_toggles[id] < 0 ? option_texts[id]
                           : option_toggles[id]   ? "1"
                                                  : "0";
        int64_t value;
        if (text && !options_parse(spec, text, &value))
            return error_new("--%s: '%s' should be %s", spec->flag, text, options_expected(spec));
        if (text)
            settings_set(id, text, true);
    }
    settings_set(OPTION_LIVE, "1", option_toggles[OPTION_LIVE] < 0);
    settings_set(OPTION_VERBOSE, "-1", false);
    unsetenv(OPTIONS_ROOT_VARIABLE);
    unsetenv(OPTIONS_CPU_ROOT_VARIABLE);
    return NULL;
}

static const char *absolute(const char *path, const char *folder)
{
    while (text_starts_with(path, "./"))
        path += 2;
    if (*path == '/' || !folder)
        return intern(path);
    return intern_format("%s%s%s", folder, folder[1] ? "/" : "", path);
}

/* Whether no other `heapsamp run` has the prefix. The claim is a lock on one byte of its folder,
 * which leaves no file behind, and lasts as long as `folder` is open. */
static bool claim(int folder, const char *name)
{
    uint64_t hash = 0;
    for (; *name; name++)
        hash = map_hash(hash + (unsigned char)*name);
    struct flock lock = {.l_type = F_RDLCK, .l_start = hash % INT32_MAX, .l_len = 1};
    fcntl(folder, F_OFD_SETLK, &lock);
    lock.l_type = F_WRLCK;
    return fcntl(folder, F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK;
}

/* As mkdir -p. `folder` is empty or ends with a slash. Returns 0 or an errno value. */
static int make_folders(const char *folder)
{
    for (const char *end = folder; *end && (end = strchr(end + 1, '/'));) {
        const char *part = intern_bytes(folder, end - folder);
        if (access(part, F_OK) != 0 && mkdir(part, 0777) != 0 && errno != EEXIST)
            return errno;
    }
    return 0;
}

static struct error *choose_prefix(const char *here, struct collector_plan *plan)
{
    const char *given =
        intern_optional(getenv(options_table[OPTION_PREFIX].variable)) ?: DEFAULT_PREFIX;
    const char *prefix = absolute(given, here);
    if (text_ends_with(prefix, "/"))
        prefix = intern_format("%s" DEFAULT_PREFIX, prefix);
    const char *name = text_basename(prefix), *folder = intern_folder(prefix);
    int cause = make_folders(folder) ?: access(folder, W_OK | X_OK) != 0 ? errno : 0;
    if (cause)
        return error_new("cannot write snapshots to %s: %s; choose another place with -o",
                         *folder ? folder : "this folder", strerror(cause));
    if (!claim(open(folder, O_RDONLY | O_CLOEXEC), name) && !settings_value(OPTION_USE_PID)) {
        error_warn("another heapsamp run is using %s, so this one adds _PID to it", given);
        settings_set(OPTION_USE_PID, "1", true);
    }
    plan->prefix = prefix;
    settings_set(OPTION_PREFIX, prefix, true);
    return NULL;
}

static void plan_snapshots(const char *here, struct collector_plan *plan)
{
    plan->folder = absolute(find_folder(NULL), here);
    if (getenv(options_table[OPTION_LIVE_DIR].variable))
        settings_set(OPTION_LIVE_DIR, plan->folder, true);
    plan->most_kept = settings_value(OPTION_KEEP);
    plan->snapshots = snapshots != NOT_GIVEN                 ? snapshots
                      : settings_value(OPTION_TIME_INTERVAL) ? 0
                                                             : DEFAULT_SNAPSHOTS;
    if (plan->snapshots && plan->most_kept > plan->snapshots && snapshots == NOT_GIVEN)
        plan->snapshots = plan->most_kept;
    if (snapshots == NOT_GIVEN && !plan->most_kept)
        series_room_allow_fewer();
    /* The shim's own triggers would add files without end. */
    if (plan->snapshots && settings_value(OPTION_LIVE) && access(plan->folder, W_OK) == 0) {
        settings_set(OPTION_ALLOCATION_INTERVAL, "0", false);
        settings_set(OPTION_INUSE_INTERVAL, "0", false);
    }
    plan->mark = intern_format("%d:%" PRIu64, getpid(), process_clock(CLOCK_REALTIME));
    setenv(COLLECTOR_MARK_VARIABLE, plan->mark, true);
}

void settings_stay_in_background(void)
{
    settings_is_quiet = true;
    snapshots = snapshots == NOT_GIVEN ? 0 : snapshots;
}

bool settings_is_given(enum option_id id)
{
    return option_texts[id] || option_toggles[id] >= 0;
}

struct error *settings_plan(const char *here, struct collector_plan *plan)
{
    TRY(choose_prefix(here, plan));
    plan_snapshots(here, plan);
    return NULL;
}

struct error *settings_parse_time(const char *text, int64_t *nanoseconds)
{
    return units_parse_time(text, nanoseconds) && *nanoseconds >= 0
               ? NULL
               : error_new("'%s' is not a time such as 30, 10m or 250ms", text);
}
