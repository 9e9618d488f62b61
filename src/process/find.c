#include "process/find.h"

#include <dirent.h>
#include <unistd.h>

#include "common/options.h"
#include "common/proc_text.h"
#include "util/cursor.h"
#include "util/intern.h"
#include "util/text.h"

enum { START_UP_SECONDS = 1, RETRY_MICROSECONDS = 20000, MOST_PIDS_NAMED = 8 };

static const char deleted_mark[] = " (deleted)";

const char *find_folder(const char *given)
{
    const struct option_spec *spec = &options_table[OPTION_LIVE_DIR];
    given = given ?: getenv(spec->variable);
    return given && *given ? given : spec->fallback;
}

static bool take_name(struct cursor *name, struct find_entry *entry)
{
    uint64_t pid;
    if (!cursor_take(name, LIVE_NAME_START) || !cursor_unsigned(name, &pid) || pid > INT_MAX ||
        !cursor_take_byte(name, '-') || !cursor_hex(name, &entry->run))
        return false;
    entry->pid = pid;
    return cursor_take(name, LIVE_NAME_END);
}

void find_list(const char *folder, struct find_entries *entries)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *item; (item = readdir(listing));) {
        struct cursor name = cursor_of(item->d_name);
        struct find_entry entry;
        if (take_name(&name, &entry) && cursor_done(name)) {
            entry.path = memory_format("%s/%s", folder, item->d_name);
            vector_push(entries, entry);
        }
    }
    closedir(listing);
}

void find_free(struct find_entries *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        free(entries->items[i].path);
    vector_free(entries);
}

/* What a search for one pid came across. */
struct search {
    pid_t pid;
    const char *folder;
    struct process process; /* Its pid is 0 if there is none. */
    struct source found;    /* Of the running process. */
    struct source leftover; /* The newest of a dead process that had the pid. */
    struct error *refusal;  /* Why a file with the right name was passed over. */
    bool was_deleted;
};

static void end_search(struct search *search)
{
    source_close(&search->found);
    source_close(&search->leftover);
    error_free(search->refusal);
    search->refusal = NULL;
}

/* `is_mapped`: the process is known to have a file of this name mapped. */
static void consider(struct search *search, const char *path, bool is_mapped)
{
    const struct process *process = &search->process;
    struct source source;
    struct error *error = source_open(path, process->pid ? process->user : 0, &source);
    if (error) {
        error_free(search->refusal);
        search->refusal = error;
        return;
    }
    enum source_state state = source_state(&source);
    bool is_the_process = process->pid && (is_mapped || source.run.started == process->started);
    struct source *place = NULL;
    if (state == SOURCE_RUNNING && is_the_process) {
        source.process = *process;
        place = &search->found;
    } else if (state == SOURCE_DIED && !is_the_process &&
               (!search->leftover.path || source.run.started > search->leftover.run.started)) {
        place = &search->leftover;
    }
    source_close(place ?: &source);
    if (place)
        *place = source;
}

/* The kernel gives a mapping's path from the caller's root or, if it cannot, from the top of the
 * process's mount namespace. That is above the process's own root if it has used chroot. */
static const char *reachable_path(pid_t pid, const char *path)
{
    for (const char *rest = path; rest && access(path, F_OK) != 0; rest = strchr(rest + 1, '/')) {
        const char *inside = intern_format("/proc/%d/root%s", pid, rest);
        if (access(inside, F_OK) == 0)
            return inside;
    }
    return path;
}

static void consider_mapping(struct search *search, const char *line)
{
    struct proc_text_mapping mapping;
    if (!proc_text_mapping(line, &mapping))
        return;
    struct cursor name = cursor_of(text_basename(mapping.path));
    struct find_entry entry;
    if (!take_name(&name, &entry) || entry.pid != search->process.inner_pid)
        return;
    search->was_deleted |= cursor_equals(name, deleted_mark);
    if (cursor_done(name))
        consider(search, reachable_path(search->process.pid, mapping.path), true);
}

static void search_once(struct search *search)
{
    end_search(search);
    if (!process_read(search->pid, &search->process))
        search->process.pid = 0;
    char *map = process_file(search->process.pid, "maps", NULL);
    for (char *rest = map; rest && !search->found.path;)
        consider_mapping(search, strsep(&rest, "\n"));
    free(map);

    /* The map is closed to us if the process is not dumpable, and empty without a main thread. */
    struct find_entries entries = {0};
    if (!search->found.path)
        find_list(search->folder, &entries);
    for (size_t i = 0; i < entries.count && !search->found.path; i++)
        if (entries.items[i].pid == search->pid)
            consider(search, entries.items[i].path, false);
    find_free(&entries);
}

/* Whether a child is profiled. If so, `search` becomes the search for the first that is. */
static bool search_children(struct search *search)
{
    struct process_list children = {0};
    process_list_children(search->process.pid, &children);
    bool is_found = false;
    for (size_t i = 0; i < children.count && !is_found; i++) {
        struct search inner = {.pid = children.items[i].pid, .folder = search->folder};
        search_once(&inner);
        is_found = inner.found.path;
        end_search(is_found ? search : &inner);
        if (is_found)
            *search = inner;
    }
    vector_free(&children);
    return is_found;
}

static const char *list_dead_pids(const char *folder)
{
    struct find_entries entries = {0};
    find_list(folder, &entries);
    const char *pids = "";
    for (size_t i = 0, named = 0; i < entries.count && named < MOST_PIDS_NAMED; i++) {
        struct source source;
        error_free(source_open(entries.items[i].path, SOURCE_ANY_OWNER, &source));
        if (source.path && source_state(&source) == SOURCE_DIED)
            pids = intern_format("%s%s %d", pids, named++ ? "," : "; these did:", source.run.pid);
        source_close(&source);
    }
    find_free(&entries);
    return pids;
}

static struct error *explain(struct search *search)
{
    const struct process process = search->process;
    pid_t pid = search->pid;
    if (process.pid && search->leftover.path)
        return error_new("pid %d has been reused by %s; for the process that died, run: "
                         "heapsamp dump %s",
                         pid, process.name, search->leftover.path);
    if (process.pid && geteuid() != 0 && process.user != geteuid())
        return error_new("process %d (%s) belongs to another user (%s); run heapsamp as that user "
                         "or as root",
                         pid, process.name, source_user_name(process.user));
    if (search->refusal)
        return error_new("process %d%s: %s", pid, process.pid ? "" : " is gone",
                         error_message(search->refusal));
    if (!process.pid)
        return error_new("process %d is gone, and left no live profile in %s%s", pid,
                         search->folder, list_dead_pids(search->folder));
    if (search->was_deleted)
        return error_new("process %d (%s) has stopped profiling, or its live profile was deleted",
                         pid, process.name);
    if (search_children(search))
        return error_new("process %d (%s) is not profiled, but its child %d (%s) is", pid,
                         process.name, search->pid, search->process.name);
    char *map = process_file(pid, "maps", NULL);
    bool has_shim = map && strstr(map, "/libheapsamp.so");
    free(map);
    if (has_shim)
        return error_new("process %d (%s) is not profiled live, though it has libheapsamp.so; "
                         "start it with HEAPPROFILE and HEAP_PROFILE_LIVE=1, or attach again if "
                         "'heapsamp attach' loaded that",
                         pid, process.name);
    return error_new("process %d (%s) is not profiled; start it with 'heapsamp run', or with "
                     "libheapsamp.so and HEAP_PROFILE_LIVE=1, or use 'heapsamp attach %d'",
                     pid, process.name, pid);
}

static struct error *find_pid(pid_t pid, const char *folder, struct source *source)
{
    struct search search = {.pid = pid, .folder = folder};
    for (;; usleep(RETRY_MICROSECONDS)) {
        search_once(&search);
        if (search.found.path || !search.process.pid ||
            (strcmp(search.process.name, "heapsamp") == 0 && search_children(&search)))
            break;
        double age = process_age(&search.process);
        if (age < 0 || age > START_UP_SECONDS)
            break;
    }
    struct source *chosen = search.process.pid ? &search.found : &search.leftover;
    *source = *chosen;
    chosen->path = NULL;
    struct error *error = source->path ? NULL : explain(&search);
    end_search(&search);
    return error;
}

struct error *find_target(const char *target, const char *folder, struct source *source)
{
    *source = (struct source){0};
    const pid_t pid = process_parse_pid(target);
    if (pid)
        return find_pid(pid, folder, source);
    if (strchr(target, '/') || text_ends_with(target, LIVE_NAME_END))
        return source_open(target, SOURCE_ANY_OWNER, source);
    return error_new("'%s' is not a pid; pgrep finds one by name", target);
}

bool find_successor(struct source *source, const char *folder)
{
    struct search search = {.pid = source->process.pid, .folder = folder};
    search_once(&search);
    bool is_found = search.found.path && search.process.started == source->process.started;
    if (is_found) {
        source_close(source);
        *source = search.found;
        search.found.path = NULL;
    }
    end_search(&search);
    return is_found;
}
