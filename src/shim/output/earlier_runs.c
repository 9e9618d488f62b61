#include "shim/output/earlier_runs.h"

#include "common/disk/ledger.h"
#include "common/series_store.h"
#include "common/units.h"
#include "shim/base/lock.h"
#include "shim/base/run.h"
#include "shim/output/spool.h"

#include <fcntl.h>
#include <string.h>

struct sweep {
    const char *prefix, *name; /* `name` is the prefix's last part */
    bool delete, keep_own;
    bool has_found_any, is_taken, has_archive;
    uint64_t last_tree;
};

static char archive[PATH_MAX], path[PATH_MAX];

static struct series_head owner_of(const char *snapshot)
{
    static char text[SERIES_IDENTITY_BYTES];
    struct series_head head;
    series_store_peek(snapshot, text, sizeof text, &head);
    return head;
}

static bool is_this_process(const struct series_head *owner)
{
    return owner->pid == run.record.pid && owner->started == run_process_start();
}

static bool is_sibling(const struct series_head *owner)
{
    return owner->pid && owner->started >= run.root_started && !is_this_process(owner);
}

enum earlier_runs_owner earlier_runs_owner_of(const char *snapshot)
{
    struct series_head owner = owner_of(snapshot);
    if (owner.run == run.record.id)
        return EARLIER_RUNS_THIS;
    if (is_sibling(&owner))
        return EARLIER_RUNS_SIBLING;
    struct stat status;
    return OS_CALL(SYS_newfstatat, AT_FDCWD, snapshot, &status, AT_SYMLINK_NOFOLLOW) == 0
               ? EARLIER_RUNS_OTHER
               : EARLIER_RUNS_NOBODY;
}

static struct series_head owner_in_folder(const struct sweep *sweep, const char *name)
{
    lock_show_progress(&lock_dump);
    emit_string(path, sizeof path, "%.*s%s", (int)(sweep->name - sweep->prefix), sweep->prefix,
                name);
    return owner_of(path);
}

static bool is_other_and_alive(int pid, uint64_t started)
{
    return pid != run.record.pid && run_is_alive(pid, started);
}

/* Only the first process of a new run may take it away. */
static bool is_earlier_spool(const struct sweep *sweep, const char *name)
{
    const size_t length = strlen(sweep->name);
    return run.root_started == UINT64_MAX && !spool_is_open() &&
           strncmp(name, sweep->name, length) == 0 && strcmp(name + length, SPOOL_ENDING) == 0;
}

static void inspect(int folder, const char *name, void *context)
{
    struct sweep *sweep = context;
    uint64_t pid;
    if (series_name_is_temporary(name, sweep->name, &pid) && !is_other_and_alive((int)pid, 0))
        OS_CALL(SYS_unlinkat, folder, name, 0);
    sweep->has_found_any |= is_earlier_spool(sweep, name);
    if (sweep->is_taken || !series_name_is_snapshot(name, sweep->name, &pid))
        return;
    sweep->has_found_any = true;
    if (!pid) {
        struct series_head owner = owner_in_folder(sweep, name);
        sweep->is_taken = is_other_and_alive(owner.pid, owner.started);
    }
}

static void put_away(struct sweep *sweep, int folder, const char *name)
{
    if (sweep->delete) {
        OS_CALL(SYS_unlinkat, folder, name, 0);
        return;
    }
    sweep->has_archive =
        sweep->has_archive ||
        series_store_make_archive(archive, sweep->prefix, os_unix_time() / NANOSECONDS_PER_SECOND);
    if (sweep->has_archive && emit_string(path, sizeof path, "%s/%s", archive, name))
        OS_CALL(SYS_renameat, folder, name, AT_FDCWD, path);
}

static void clear(int folder, const char *name, void *context)
{
    struct sweep *sweep = context;
    uint64_t child;
    if (is_earlier_spool(sweep, name))
        put_away(sweep, folder, name);
    if (!series_name_is_snapshot(name, sweep->name, &child))
        return;
    struct series_head owner = owner_in_folder(sweep, name);
    /* With another pid inside, heap_2.0001.heap has a prefix of its own, and is no child's. */
    if ((child && (int)child != owner.pid) || is_other_and_alive(owner.pid, owner.started) ||
        owner.run == run.record.id || is_sibling(&owner) ||
        (is_this_process(&owner) && sweep->keep_own))
        return;

    put_away(sweep, folder, name);
    char ledger[64];
    if (owner.tree != sweep->last_tree && owner.tree != run.record.tree) {
        ledger_name(path, "", owner.tree);
        emit_string(ledger, sizeof ledger, "%s", path);
        put_away(sweep, folder, ledger);
    }
    sweep->last_tree = owner.tree;
}

bool earlier_runs_clear(const char *prefix, bool delete, bool keep_own)
{
    static char folder[PATH_MAX], entries[8192] __attribute__((aligned(8)));
    struct sweep sweep = {.prefix = prefix,
                          .name = prefix + series_name_folder_length(prefix),
                          .delete = delete,
                          .keep_own = keep_own};
    emit_string(folder, sizeof folder, "%.*s.", (int)(sweep.name - prefix), prefix);
    os_list_folder(folder, entries, sizeof entries, inspect, &sweep);
    if (sweep.has_found_any && !sweep.is_taken)
        os_list_folder(folder, entries, sizeof entries, clear, &sweep);
    return !sweep.is_taken;
}
