#include "series/missing.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "common/options.h"
#include "common/os_call.h"
#include "common/series_store.h"
#include "common/snapshot_writer.h"
#include "process/preflight.h"
#include "util/error.h"
#include "util/intern.h"
#include "util/text.h"

#define SHORTEST_GAP (20 * MILLISECOND)
#define STRANGER UINT64_MAX
enum { TIME_SHARE = 50 };

static const char lacks_preload[] = "it was started without LD_PRELOAD; pass that variable on",
                  lacks_prefix[] = "it was started without HEAPPROFILE; pass that variable on";

/* A process that has just been made, or is in the middle of an exec, looks as if it had lost the
 * variables. So unless its file rules profiling out, it must have been seen before. */
static const char *reason_of(pid_t pid, const char *program, bool was_seen)
{
    if (!was_seen)
        return *program ? preflight_why_unprofilable(program) : NULL;
    char *map = process_file(pid, "maps", NULL);
    const char *reason = NULL;
    if (!map && errno == EACCES)
        reason = "it may not be read, as is so if it is setuid or has changed its user";
    else if (map && *map && !strstr(map, "/libheapsamp") && strstr(map, "/libc"))
        reason = strstr(process_variable(pid, "LD_PRELOAD") ?: "", "libheapsamp")
                     ? "the loader did not load libheapsamp.so into it"
                     : lacks_preload;
    else if (map && *map && process_variable(pid, "LD_PRELOAD") &&
             !process_variable(pid, options_table[OPTION_PREFIX].variable))
        reason = lacks_prefix;
    free(map);
    return reason;
}

static void examine(struct missing_process *known, bool is_profiled)
{
    pid_t pid = known->process.pid;
    char link[32], path[PATH_MAX];
    snprintf(link, sizeof(link), "/proc/%d/exe", pid);
    ssize_t length = readlink(link, path, sizeof(path));
    const char *program = intern_bytes(path, length > 0 ? length : 0);
    /* What ran before an exec into a profiled program was only a launcher. */
    if (is_profiled)
        *known = (struct missing_process){.process = known->process};
    else if (!known->reason && (known->reason = reason_of(pid, program, program == known->program)))
        known->command = process_title(pid);
    known->program = is_profiled ? NULL : program;
}

static struct map strangers;

void missing_note_strangers(void)
{
    struct process_ids pids = {0};
    process_list_numbers("/proc", &pids);
    for (size_t i = 0; i < pids.count; i++)
        *map_at(&strangers, pids.items[i]) = STRANGER;
    vector_free(&pids);
}

void missing_search(struct missing *missing, missing_test *is_expected, missing_test *is_profiled,
                    const void *context)
{
    if (process_now() < missing->due)
        return;
    uint64_t cost = process_clock(CLOCK_THREAD_CPUTIME_ID);
    struct process_ids pids = {0};
    if (!process_list_numbers("/proc", &pids))
        return;
    struct map places = {0};
    bool has_suspect = false;
    for (size_t i = 0; i < pids.count; i++) {
        const pid_t pid = pids.items[i];
        uint64_t place =
            map_get(missing->place_of_pid.count ? &missing->place_of_pid : &strangers, pid);
        struct process process;
        if (!place && process_read(pid, &process) && is_expected(context, &process)) {
            vector_push(&missing->list, {.process = process});
            place = missing->list.count;
        }
        *map_at(&places, pid) = place = place ?: STRANGER;
        if (place != STRANGER) {
            struct missing_process *known = &missing->list.items[place - 1];
            const char *before = known->program;
            examine(known, is_profiled(context, &known->process));
            has_suspect |= known->program && known->program != before && !known->reason;
        }
    }
    vector_free(&pids);
    map_free(&missing->place_of_pid);
    missing->place_of_pid = places;
    cost = TIME_SHARE * (process_clock(CLOCK_THREAD_CPUTIME_ID) - cost);
    missing->due =
        process_now() + (cost > SHORTEST_GAP && !has_suspect && missing->due ? cost : SHORTEST_GAP);
}

static void note_exec(struct missing *missing, struct doorbell_exec exec)
{
    exec.program[sizeof(exec.program) - 1] = exec.command[sizeof(exec.command) - 1] = '\0';
    const char *path = preflight_locate(exec.program);
    /* Python runs glibc's ldconfig, which is static, just to look for a library. */
    if (!path || text_starts_with(text_basename(path), "ldconfig"))
        return;
    const char *reason = preflight_why_unprofilable(path)
                             ?: !exec.has_preload ? lacks_preload
                            : !exec.has_prefix    ? lacks_prefix
                                                  : NULL;
    const uint64_t ticks =
        process_clock(CLOCK_BOOTTIME) / MILLISECOND * sysconf(_SC_CLK_TCK) / 1000;
    if (reason)
        vector_push(&missing->announced,
                    {.process = {.pid = exec.pid, .parent = exec.parent, .started = ticks},
                     .command = intern(exec.command),
                     .reason = reason});
}

void missing_read_execs(struct missing *missing, struct doorbell *bell)
{
    const uint32_t count = __atomic_load_n(&bell->exec_count, __ATOMIC_ACQUIRE);
    for (size_t i = 0; count != missing->execs_read && i < DOORBELL_EXECS; i++) {
        if (__atomic_load_n(&bell->execs[i].pid, __ATOMIC_ACQUIRE) > 0) {
            const struct doorbell_exec exec = bell->execs[i];
            __atomic_store_n(&bell->execs[i].pid, 0, __ATOMIC_RELEASE);
            note_exec(missing, exec);
        }
    }
    missing->execs_read = count;
}

bool missing_sees_running(const struct missing *missing)
{
    for (size_t i = 0; i < missing->list.count; i++) {
        struct process process = missing->list.items[i].process;
        if (map_get(&missing->place_of_pid, process.pid) && process_refresh(&process))
            return true;
    }
    return false;
}

const char *missing_reason(const struct missing *missing, pid_t pid)
{
    for (size_t i = 0; i < missing->list.count; i++)
        if (missing->list.items[i].process.pid == pid && missing->list.items[i].reason)
            return missing->list.items[i].reason;
    return NULL;
}

static int drain(void *file, const char *text, size_t length)
{
    return os_write(*(int *)file, text, length);
}

static int fill(int file, void *context)
{
    const struct missing_process *found = context;
    struct record_run run = {.id = map_hash(found->process.started << 22 ^ found->process.pid),
                             .started = found->process.started,
                             .pid = found->process.pid,
                             .parent = found->process.parent};
    snprintf(run.command, sizeof(run.command), "%s", found->command);
    char buffer[4096];
    struct emitter out = {
        .buffer = buffer, .capacity = sizeof(buffer), .drain = drain, .context = &file};
    snapshot_writer_write(
        &out,
        &(struct snapshot_source){.run = &run,
                                  .totals = &(struct record_totals){0},
                                  .allocator = &(struct record_allocator){.held = 0}},
        &(struct snapshot_moment){.trigger = RECORD_FROM_OUTSIDE,
                                  .unix_time = process_clock(CLOCK_REALTIME),
                                  .missing = found->reason});
    return emit_flush(&out);
}

void missing_write(const struct missing *missing, const char *prefix)
{
    for (size_t i = 0; i < missing->list.count; i++) {
        struct missing_process *found = &missing->list.items[i];
        char temporary[PATH_MAX], path[PATH_MAX];
        series_name_temporary(temporary, prefix, getpid(), found->process.pid);
        int cause = found->reason ? EEXIST : 0;
        /* The process may have left snapshots before an exec. */
        for (uint64_t number = 1; cause == EEXIST; number++)
            cause = series_name_snapshot(path, intern_format("%s_%d", prefix, found->process.pid),
                                         number)
                        ? series_store_write(temporary, path, fill, found)
                        : ENAMETOOLONG;
        if (cause)
            error_warn("%s: cannot write: %s", path, strerror(cause));
    }
}

void missing_free(struct missing *missing)
{
    vector_free(&missing->list);
    vector_free(&missing->announced);
    map_free(&missing->place_of_pid);
}
