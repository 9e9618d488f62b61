#include "common/scan_record.h"

const struct scan_site *scan_record_find_site(const struct scan_result *result, uint32_t id)
{
    for (uint32_t low = 0, high = result ? result->site_count : 0; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (result->sites[middle].id == id)
            return &result->sites[middle];
        if (result->sites[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

const char *scan_record_explain(enum scan_obstacle obstacle)
{
    static const char *const REASONS[SCAN_OBSTACLES] = {
        [SCAN_NO_OBSTACLE] = "",
        [SCAN_SHORT_OF_MEMORY] = "there is too little free memory for a copy of the process",
        [SCAN_NO_PROC] = "the process cannot read its own files in /proc",
        [SCAN_SECCOMP] = "the program has installed a seccomp filter",
        [SCAN_PTRACE_REFUSED] = ("ptrace, which stops the other threads, is refused; a debugger, a "
                                 "change of user or a sandbox can do that"),
        [SCAN_FORK_REFUSED] = "the kernel refuses to copy the process",
        [SCAN_PID_NAMESPACE] = "the process's children would enter another pid namespace",
        [SCAN_BUSY] = "a thread stayed inside realloc or the profiler",
        [SCAN_THREAD_STUCK] = "a thread did not stop in time",
        [SCAN_UNKNOWN_BLOCKS] = "some blocks could not be recorded",
        [SCAN_UNSUITED_MEMORY] = "the process has memory that a copy cannot hold or search",
        [SCAN_BRIEF_CHILD] = "this forked child ran too briefly to be worth one",
        [SCAN_DIED] = "the copy of the process was killed",
        [SCAN_NO_ROOM] = "the live profile has no room for the result",
        [SCAN_MISSED_UNFORKED] = "the process has memory that fork leaves out",
    };
    return REASONS[obstacle];
}
