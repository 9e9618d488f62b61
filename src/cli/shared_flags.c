#include "cli/shared_flags.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

struct shared_settings shared = {.loader = LOADER_DEFAULTS, .with_children = true};

static struct error *add_binary_folder(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_new("%s: %s", path, strerror(errno));
    if (!S_ISDIR(status.st_mode))
        return error_new("%s is not a folder; give the folder that holds it", path);
    vector_push(&shared.loader.binary_folders, path);
    return NULL;
}

static struct error *choose_jit_map(const char *path)
{
    shared.loader.jit_map.chosen = path;
    return access(path, R_OK) == 0 ? NULL : error_new("%s: %s", path, strerror(errno));
}

static struct error *add_focus(const char *pattern)
{
    return filter_add_pattern(&shared.loader.filter, FILTER_FOCUS, pattern);
}

static struct error *add_ignore(const char *pattern)
{
    return filter_add_pattern(&shared.loader.filter, FILTER_IGNORE, pattern);
}

static struct error *add_hide(const char *pattern)
{
    return filter_add_pattern(&shared.loader.filter, FILTER_HIDE, pattern);
}

const struct flag load_flags[] = {
    {"binary-dir", 0, "DIR", "Look here first for binaries and debug files. May be repeated.",
     .parse = add_binary_folder},
    {"perf-map", 0, "FILE",
     "Names of JIT code. Default: perf-PID.map beside the profile or in /tmp.",
     .parse = choose_jit_map},
    {"focus", 0, "REGEX",
     "Keep only stacks with a matching function. file:REGEX and module:REGEX match those. May be "
     "repeated.",
     .parse = add_focus},
    {"ignore", 0, "REGEX", "Leave out stacks with a matching function.", .parse = add_ignore},
    {"hide", 0, "REGEX", "Remove matching functions from stacks.", .parse = add_hide},
    {"python-internals", 0, NULL, "Keep the interpreter's own frames among Python's.",
     .toggle = &shared.loader.filter.python_internals},
    /* cpuprofilify's switches. */
    {"unresolveds", 0, NULL,
     "Keep frames that are only an address. This and the next four are off when perf's or DTrace's "
     "text is written as a .cpuprofile.",
     .toggle = &shared.loader.filter.unresolved, .only_listed_by = "convert"},
    {"sysinternals", 0, NULL, "Keep the frames of program start-up.",
     .toggle = &shared.loader.filter.system_internals, .only_listed_by = "convert"},
    {"v8internals", 0, NULL, "Keep V8's own frames.", .toggle = &shared.loader.filter.v8_internals,
     .only_listed_by = "convert"},
    {"shortStack", 0, NULL, "Keep samples with fewer than two frames.",
     .toggle = &shared.loader.filter.short_stacks, .only_listed_by = "convert"},
    {"optimizationinfo", 0, NULL, "Tell optimized JavaScript (*f) from the rest (~f).",
     .toggle = &shared.loader.filter.tiers, .only_listed_by = "convert"},
    {"v8gc", 0, NULL, "Keep V8's scavenger even without --v8internals.",
     .toggle = &shared.loader.filter.v8_collector, .only_listed_by = "convert"},
    {0},
};

const struct flag blame_flags[] = {
    {"own", 0, "PATTERN",
     "Treat the modules, source files or folders of this name or path as your own code. * stands "
     "for any text. May be repeated.",
     .list = &shared.loader.blame_rules.origins.own},
    {"library", 0, "PATTERN", "Treat them as a library, and blame the code that calls it.",
     .list = &shared.loader.blame_rules.origins.library},
    {"wrapper", 0, "FUNCTION",
     "Blame the callers of this function. * stands for any text. May be repeated.",
     .list = &shared.loader.blame_rules.wrappers},
    {"not-wrapper", 0, "FUNCTION", "Blame this function even if it looks like a wrapper.",
     .list = &shared.loader.blame_rules.not_wrappers},
    {0},
};

struct error *add_suppressions(const char *path)
{
    struct input input;
    TRY(input_read(path, NULL, &input));
    struct error *error = suppressions_read(&shared.suppressions, &input);
    input_free(&input);
    return error;
}

const struct flag target_flags[] = {
    {"live-dir", 0, "DIR",
     "Where a dead process left its live profile. The default is HEAP_PROFILE_LIVE_DIR, or "
     "/dev/shm.",
     .text = &shared.live_folder},
    {0},
};

const struct flag children_flags[] = {
    {"children", 0, NULL, "Take in the process's descendants, which is the default.",
     .toggle = &shared.with_children},
    {0},
};

void shared_settings_free(void)
{
    suppressions_free(&shared.suppressions);
    loader_free(&shared.loader);
}
