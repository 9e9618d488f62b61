#include "common/options.h"

#include "common/units.h"

#include <signal.h>

const struct option_spec options_table[OPTION_COUNT] = {
    [OPTION_PREFIX] = {"HEAPPROFILE", "output", OPTION_IS_PATH, "",
                       "write snapshots as PREFIX.0001.heap and so on"},
    [OPTION_ALLOCATION_INTERVAL] = {"HEAP_PROFILE_ALLOCATION_INTERVAL", "allocation-interval",
                                    OPTION_IS_SIZE, "1GiB",
                                    "snapshot after this many bytes allocated"},
    [OPTION_DEALLOCATION_INTERVAL] = {"HEAP_PROFILE_DEALLOCATION_INTERVAL", "deallocation-interval",
                                      OPTION_IS_SIZE, "0", "snapshot after this many bytes freed"},
    [OPTION_INUSE_INTERVAL] = {"HEAP_PROFILE_INUSE_INTERVAL", "inuse-interval", OPTION_IS_SIZE,
                               "100MiB", "snapshot when the high-water mark grows by this much"},
    [OPTION_TIME_INTERVAL] = {"HEAP_PROFILE_TIME_INTERVAL", "time-interval", OPTION_IS_TIME, "0",
                              "snapshot this often"},
    [OPTION_SIGNAL] = {"HEAPPROFILESIGNAL", "signal", OPTION_IS_SIGNAL, "none",
                       "snapshot on this signal"},
    [OPTION_MMAP] = {"HEAP_PROFILE_MMAP", "mmap", OPTION_IS_BOOLEAN, "false",
                     "also profile mmap, mremap, munmap and sbrk"},
    [OPTION_ONLY_MMAP] = {"HEAP_PROFILE_ONLY_MMAP", "only-mmap", OPTION_IS_BOOLEAN, "false",
                          "profile only mmap, mremap, munmap and sbrk"},
    [OPTION_USE_PID] = {"HEAPPROFILE_USE_PID", "use-pid", OPTION_IS_BOOLEAN, "false",
                        "add _PID to the first process's prefix too"},
    [OPTION_CLEANUP] = {"HEAP_PROFILE_CLEANUP", "cleanup", OPTION_IS_BOOLEAN, "false",
                        "delete an earlier run's snapshots instead of moving them"},
    [OPTION_VERBOSE] = {"PERFTOOLS_VERBOSE", "verbose", OPTION_IS_LEVEL, "0",
                        "-1 silences progress lines"},
    [OPTION_SAMPLE_INTERVAL] = {"HEAP_PROFILE_SAMPLE_INTERVAL", "sample-interval",
                                OPTION_IS_SAMPLE_INTERVAL, "auto",
                                "mean bytes between samples; 1 records everything"},
    [OPTION_DEPTH] = {"HEAP_PROFILE_DEPTH", "depth", OPTION_IS_DEPTH, "128", "frames kept"},
    [OPTION_KEEP] = {"HEAP_PROFILE_KEEP", "keep", OPTION_IS_COUNT, "0",
                     "most snapshots kept; 0 keeps all"},
    [OPTION_DISK_LIMIT] = {"HEAP_PROFILE_DISK_LIMIT", "disk-limit", OPTION_IS_SIZE, "1G",
                           "most that all processes' snapshots take; 0 is no limit"},
    [OPTION_COMPRESS] = {"HEAP_PROFILE_COMPRESS", "compress", OPTION_IS_BOOLEAN, "false",
                         "write snapshots gzipped"},
    [OPTION_CHILDREN] = {"HEAP_PROFILE_CHILDREN", "children", OPTION_IS_BOOLEAN, "true",
                         "profile forked and spawned children"},
    [OPTION_UNWINDER] = {"HEAP_PROFILE_UNWINDER", "unwinder", OPTION_IS_UNWINDER, "builtin",
                         "builtin or libunwind"},
    [OPTION_LIVE] = {"HEAP_PROFILE_LIVE", "live", OPTION_IS_BOOLEAN, "false",
                     "publish the current profile for watch, dump and serve"},
    [OPTION_LIVE_DIR] = {"HEAP_PROFILE_LIVE_DIR", "live-dir", OPTION_IS_PATH, "/dev/shm",
                         "folder on tmpfs that holds live profiles"},
    [OPTION_SEED] = {"HEAP_PROFILE_SEED", "seed", OPTION_IS_COUNT, "0",
                     "seed of the sampler, to repeat a run; 0 picks one"},
    [OPTION_REACH] = {"HEAP_PROFILE_REACH", "reach", OPTION_IS_BOOLEAN, "false",
                      "record and clear every block, to scan for lost ones"},
    [OPTION_SCAN_INTERVAL] = {"HEAP_PROFILE_SCAN_INTERVAL", "scan-interval", OPTION_IS_AUTO_TIME,
                              "auto", "time between scans while the program runs"},
    [OPTION_CONTENTS] = {"HEAP_PROFILE_CONTENTS", "contents", OPTION_IS_BOOLEAN, "false",
                         "keep a few bytes that lost blocks have in common"},
    [OPTION_REFERENCES] = {"HEAP_PROFILE_REFERENCES", "references", OPTION_IS_SIZE, "0",
                           "watch the reference counts of blocks of this size"},
    [OPTION_ACCOUNT] = {"HEAP_PROFILE_ACCOUNT", "account", OPTION_IS_BOOLEAN, "false",
                        "record who maps anonymous memory, outside the totals"},
    [OPTION_PYTHON] = {"HEAP_PROFILE_PYTHON", "python", OPTION_IS_BOOLEAN, "true",
                       "record CPython's frames and small objects"},
    [OPTION_PATCH] = {"HEAP_PROFILE_PATCH", "patch", OPTION_IS_BOOLEAN, "true",
                      "patch allocators that are linked in, to see their blocks"},
    [OPTION_CPU_FILE] = {"CPUPROFILE", "cpuprofile", OPTION_IS_PATH, "",
                         "write a CPU profile in gperftools' format"},
    [OPTION_CPU_FREQUENCY] = {"CPUPROFILE_FREQUENCY", "frequency", OPTION_IS_FREQUENCY, "100",
                              "samples of time each second"},
    [OPTION_CPU_REALTIME] = {"CPUPROFILE_REALTIME", "realtime", OPTION_IS_BOOLEAN, "false",
                             "make CPUPROFILE a profile of wall-clock time"},
    [OPTION_CPU_SIGNAL] = {"CPUPROFILESIGNAL", "cpu-signal", OPTION_IS_SIGNAL, "none",
                           "start and stop recording time on this signal"},
    [OPTION_CPU_USE_PID] = {"CPUPROFILE_USE_PID", "cpu-use-pid", OPTION_IS_BOOLEAN, "false",
                            "add _PID to the first process's CPUPROFILE too"},
};

static bool parse_trigger(bool (*parse)(const char *, int64_t *), const char *text, int64_t *value)
{
    if (units_is_word(text, "") || units_is_word(text, "off"))
        return true;
    if (!parse(text, value))
        return false;
    if (*value < 0)
        *value = 0;
    return true;
}

/* A handler that returns from a fault would spin, and libc keeps the signals below SIGRTMIN. */
static bool can_be_handled(int64_t number)
{
    switch (number) {
    case SIGKILL:
    case SIGSTOP:
    case SIGSEGV:
    case SIGBUS:
    case SIGILL:
    case SIGFPE:
    case SIGTRAP:
    case SIGABRT:
    case SIGSYS:
        return false;
    default:
        return number < 32 || (number >= SIGRTMIN && number <= SIGRTMAX);
    }
}

static bool parse_sample_interval(const char *text, int64_t *value)
{
    if (units_is_word(text, "auto"))
        return true;
    if (!units_parse_size(text, value) || *value < 0 || *value > OPTIONS_MAX_SAMPLE_INTERVAL)
        return false;
    if (*value == 0)
        *value = 1;
    return true;
}

bool options_parse(const struct option_spec *spec, const char *text, int64_t *value)
{
    const char *filled = units_is_word(text, "") ? spec->fallback : text;
    *value = 0;
    switch (spec->kind) {
    case OPTION_IS_PATH:
        return true;
    case OPTION_IS_SIZE:
        return parse_trigger(units_parse_size, text, value);
    case OPTION_IS_TIME:
        return parse_trigger(units_parse_time, text, value);
    case OPTION_IS_AUTO_TIME:
        *value = -units_is_word(filled, "auto");
        return *value || parse_trigger(units_parse_time, text, value);
    case OPTION_IS_SIGNAL:
        return units_is_word(text, "none") ||
               (parse_trigger(units_parse_signal, text, value) && can_be_handled(*value));
    case OPTION_IS_BOOLEAN:
        return units_parse_boolean(filled, value);
    case OPTION_IS_LEVEL:
        return units_parse_count(filled, value);
    case OPTION_IS_COUNT:
        return units_parse_count(filled, value) && *value >= 0;
    case OPTION_IS_FREQUENCY:
        return units_parse_count(filled, value) && *value >= 1;
    case OPTION_IS_DEPTH:
        return units_parse_count(filled, value) && *value >= 1 && *value <= OPTIONS_MAX_DEPTH;
    case OPTION_IS_SAMPLE_INTERVAL:
        return parse_sample_interval(filled, value);
    case OPTION_IS_UNWINDER:
        *value = units_is_word(filled, "libunwind");
        return *value || units_is_word(filled, "builtin");
    }
    return false;
}

const char *options_expected(const struct option_spec *spec)
{
    static const char *const EXPECTED[] = {
        [OPTION_IS_PATH] = "a path",
        [OPTION_IS_SIZE] = "a size such as 100M",
        [OPTION_IS_TIME] = "a time such as 30 or 250ms",
        [OPTION_IS_AUTO_TIME] = "auto, off, or a time such as 30 or 250ms",
        [OPTION_IS_SIGNAL] = "a signal that can be handled, such as 12 or USR2",
        [OPTION_IS_BOOLEAN] = "true or false",
        [OPTION_IS_LEVEL] = "a whole number",
        [OPTION_IS_COUNT] = "a whole number, 0 or more",
        [OPTION_IS_FREQUENCY] = "a whole number, 1 or more",
        [OPTION_IS_DEPTH] = "a number from 1 to 1024",
        [OPTION_IS_SAMPLE_INTERVAL] = "auto, or a size up to 1G",
        [OPTION_IS_UNWINDER] = "builtin or libunwind",
    };
    return EXPECTED[spec->kind];
}
