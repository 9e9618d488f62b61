#include "shim/earlier_runs.h"

#include "common/proc_text.h"
#include "common/units.h"
#include "shim/lock.h"
#include "shim/run.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

struct owner {
    uint64_t run, pid, started; /* all 0 for another profiler's file */
};

struct sweep {
    const char *prefix, *name; /* `name` is the prefix's last part */
    bool delete, keep_own;
    bool has_found_any, is_taken, has_archive;
};

static char archive[PATH_MAX], path[PATH_MAX];

static uint64_t field(const char *line, const char *key, unsigned base)
{
    const char *cursor = line ? strstr(line, key) : NULL;
    if (!cursor)
        return 0;
    cursor += strlen(key);
    return proc_text_number(&cursor, base);
}

static struct owner owner_of(const char *snapshot)
{
    static char start[320];
    os_read_file(snapshot, start, sizeof start);
    const char *line = strstr(start, "\n# heapsamp ");
    return (struct owner){field(line, " run=", 16), field(line, " pid=", 10),
                          field(line, " started=", 10)};
}

bool earlier_runs_is_this_run(const char *snapshot)
{
    return owner_of(snapshot).run == run.record.id;
}

static const char *after(const char *text, const char *start)
{
    size_t length = strlen(start);
    return text && strncmp(text, start, length) == 0 ? text + length : NULL;
}

static const char *after_number(const char *text, unsigned base, uint64_t *number)
{
    const char *end = text;
    if (text)
        *number = proc_text_number(&end, base);
    return end != text ? end : NULL;
}

/* Whether `name` is a snapshot under the prefix. `child` is the pid in its name, or 0. */
static bool is_snapshot(const struct sweep *sweep, const char *name, uint64_t *child)
{
    uint64_t number;
    const char *rest = after(name, sweep->name);
    *child = 0;
    if (after(rest, "_"))
        rest = after_number(rest + 1, 10, child);
    rest = after(after_number(after(rest, "."), 10, &number), ".heap");
    return rest && !*rest;
}

static bool is_temporary(const struct sweep *sweep, const char *name, uint64_t *pid)
{
    uint64_t id;
    const char *rest = after_number(after(after(after(name, "."), sweep->name), "."), 10, pid);
    rest = after(after_number(after(rest, "."), 16, &id), ".tmp");
    return rest && !*rest;
}

static struct owner owner_in_folder(const struct sweep *sweep, const char *name)
{
    lock_show_progress(&lock_dump);
    emit_string(path, sizeof path, "%.*s%s", (int)(sweep->name - sweep->prefix), sweep->prefix,
                name);
    return owner_of(path);
}

static bool is_other_and_alive(uint64_t pid, uint64_t started)
{
    return pid != (uint64_t)run.record.pid && run_is_alive((int)pid, started);
}

static void inspect(int folder, const char *name, void *context)
{
    struct sweep *sweep = context;
    uint64_t pid;
    if (is_temporary(sweep, name, &pid) && !is_other_and_alive(pid, 0))
        OS_CALL(SYS_unlinkat, folder, name, 0);
    if (sweep->is_taken || !is_snapshot(sweep, name, &pid))
        return;
    sweep->has_found_any = true;
    if (!pid) {
        struct owner owner = owner_in_folder(sweep, name);
        sweep->is_taken = is_other_and_alive(owner.pid, owner.started);
    }
}

/* As 20261225-072200, in UTC. gmtime would take a lock and read the time zone. */
static void write_time(struct emitter *out, uint64_t seconds)
{
    uint64_t day = seconds / 86400, year = 1970, month = 1;
    for (;; month++) {
        year += month > 12;
        month = month > 12 ? 1 : month;
        bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        uint64_t length = month == 2 ? 28UL + is_leap : 30 + (month + month / 8) % 2;
        if (day < length)
            break;
        day -= length;
    }
    emit_format(out, "%04lu%02lu%02lu-%02lu%02lu%02lu", year, month, day + 1, seconds / 3600 % 24,
                seconds / 60 % 60, seconds % 60);
}

static bool make_archive(const char *prefix)
{
    long result = -EEXIST;
    for (int attempt = 1; attempt < 10000 && result == -EEXIST; attempt++) {
        struct emitter out = emit_into(archive, sizeof archive);
        emit_format(&out, "%s.old-", prefix);
        write_time(&out, os_unix_time() / NANOSECONDS_PER_SECOND);
        if (attempt > 1)
            emit_format(&out, "-%d", attempt);
        result =
            emit_terminate(&out) ? OS_CALL(SYS_mkdirat, AT_FDCWD, archive, 0777) : -ENAMETOOLONG;
    }
    return result == 0;
}

static void clear(int folder, const char *name, void *context)
{
    struct sweep *sweep = context;
    uint64_t child;
    if (!is_snapshot(sweep, name, &child))
        return;
    struct owner owner = owner_in_folder(sweep, name);
    bool is_own = owner.pid == (uint64_t)run.record.pid && owner.started == run_process_start();
    /* With another pid inside, heap_2.0001.heap has a prefix of its own, and is no child's. */
    if ((child && child != owner.pid) || is_other_and_alive(owner.pid, owner.started) ||
        owner.run == run.record.id || (is_own && sweep->keep_own))
        return;

    if (sweep->delete) {
        OS_CALL(SYS_unlinkat, folder, name, 0);
        return;
    }
    sweep->has_archive = sweep->has_archive || make_archive(sweep->prefix);
    if (sweep->has_archive && emit_string(path, sizeof path, "%s/%s", archive, name))
        OS_CALL(SYS_renameat, folder, name, AT_FDCWD, path);
}

bool earlier_runs_clear(const char *prefix, bool delete, bool keep_own)
{
    static char folder[PATH_MAX], entries[8192] __attribute__((aligned(8)));
    const char *slash = strrchr(prefix, '/');
    struct sweep sweep = {.prefix = prefix,
                          .name = slash ? slash + 1 : prefix,
                          .delete = delete,
                          .keep_own = keep_own};
    emit_string(folder, sizeof folder, "%.*s.", (int)(sweep.name - prefix), prefix);
    os_list_folder(folder, entries, sizeof entries, inspect, &sweep);
    if (sweep.has_found_any && !sweep.is_taken)
        os_list_folder(folder, entries, sizeof entries, clear, &sweep);
    return !sweep.is_taken;
}
