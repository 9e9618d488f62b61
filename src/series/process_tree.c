#include "series/process_tree.h"

#include <dirent.h>
#include <unistd.h>

#include "common/series_name.h"
#include "process/find.h"
#include "util/intern.h"
#include "util/text.h"

/* What runs for less than this before an exec is a launcher. */
#define LAUNCHER_AGE (5000 * MILLISECOND)
#define NOT_OURS UINT64_MAX

enum { MOST_GENERATIONS = 1000 };

struct collected_run *process_tree_latest(const struct process_tree *tree, pid_t pid)
{
    const uint64_t place = map_get(&tree->member_of_pid, pid);
    return place ? &tree->members.items[place - 1] : NULL;
}

/* Whether the process descends from the program. The chain of parents misses orphans, and the mark
 * misses programs that overwrite their environment, so both are used. Adopting the orphans would
 * change what their getppid returns. */
static bool descends(const struct process_tree *tree, struct process process)
{
    for (int i = 0; i < MOST_GENERATIONS && process.started >= tree->program_started; i++) {
        const char *mark = process_variable(process.pid, COLLECTOR_MARK_VARIABLE);
        if (mark)
            return strcmp(mark, tree->plan.mark) == 0;
        if (process.pid == tree->plan.program)
            return true;
        if (!process_read(process.parent, &process))
            break;
    }
    return false;
}

static bool is_ours(const struct process_tree *tree, const struct source *source,
                    const char *prefix)
{
    const struct record_run *run = &source->run;
    bool has_our_prefix = series_name_extends(prefix, strlen(prefix), tree->plan.prefix);
    if ((run->started && run->started < tree->program_started) ||
        (source->owner != geteuid() && !has_our_prefix))
        return false;
    if (run->pid == tree->plan.program && run->parent == tree->plan.wrapper)
        return true;
    if (source->process.pid && descends(tree, source->process))
        return true;
    struct process parent = source->process;
    if (parent.pid && process_refresh(&parent))
        return false;
    /* It is dead, or in a pid namespace of its own. */
    if (run->parent == tree->plan.program)
        return true;
    if (run->parent > 1 && process_read(run->parent, &parent) && parent.started <= run->started)
        return descends(tree, parent);
    return has_our_prefix;
}

void process_tree_add(struct process_tree *tree, const struct source *source, const char *prefix)
{
    struct collected_run *before = process_tree_latest(tree, source->run.pid);
    if (before && before->source.run.started == source->run.started && !before->has_died)
        series_file_retire(&before->writer, before->last_seen - before->first_seen > LAUNCHER_AGE);

    const struct collector_plan *plan = &tree->plan;
    size_t most_kept = plan->most_kept ?: plan->snapshots ?: 1;
    struct collected_run member = {
        .source = *source,
        .writer = {.run = source->run.id,
                   .most_kept = most_kept,
                   .thins_all = plan->most_kept != 0,
                   .prefix = prefix},
        .handle = process_open_handle(source->process.pid),
        .first_seen = process_now(),
        .last_seen = process_now(),
        .due = process_now() + COLLECTOR_SHORTEST_SNAPSHOT_GAP,
    };
    vector_push(&tree->open, tree->members.count);
    vector_push(&tree->members, member);
    *map_at(&tree->member_of_pid, source->run.pid) = tree->members.count;
    *map_at(&tree->member_of_run, source->run.id) = tree->members.count;
}

static void consider(struct process_tree *tree, const struct find_entry *entry)
{
    uint64_t known = map_get(&tree->member_of_run, entry->run);
    struct collected_run *member =
        known && known != NOT_OURS ? &tree->members.items[known - 1] : NULL;
    if (known == NOT_OURS || (member && (member->source.path || member->has_died)))
        return;
    struct process process;
    struct source source;
    /* It fails for a file that is still being set up, which the next step finds again. */
    error_free(
        source_open(entry->path, process_read(entry->pid, &process) ? process.user : 0, &source));
    if (!source.path)
        return;
    struct live_header header;
    const bool is_read = error_is_none(live_read_header(source.file, &header));
    if (is_read && member && !header.finished) {
        /* An exec has failed, and the run goes on in a new file. */
        member->source = source;
        vector_push(&tree->open, known - 1);
    } else if (is_read && !member && source.run.id == entry->run &&
               is_ours(tree, &source, header.prefix)) {
        process_tree_add(tree, &source, intern(header.prefix));
        tree->members.items[tree->members.count - 1].is_fork_of_program =
            source.run.forked && header.origin == tree->plan.program;
    } else {
        *map_at(&tree->member_of_run, entry->run) = NOT_OURS;
        source_close(&source);
    }
}

static bool is_expected(const void *context, const struct process *process)
{
    const struct process_tree *tree = context;
    return process->pid == tree->plan.program ||
           (tree->plan.expects_children && descends(tree, *process));
}

static bool is_profiled(const void *context, const struct process *process)
{
    const struct collected_run *member = process_tree_latest(context, process->pid);
    return member && member->source.path && source_state(&member->source) == SOURCE_RUNNING;
}

void process_tree_find_new(struct process_tree *tree)
{
    struct find_entries entries = {0};
    if (tree->plan.wrapper)
        find_list(tree->plan.folder, &entries);
    for (size_t i = 0; i < entries.count; i++)
        consider(tree, &entries.items[i]);
    find_free(&entries);
    if (tree->plan.bell)
        missing_read_execs(&tree->missing, tree->plan.bell);
    if (tree->plan.wrapper)
        missing_search(&tree->missing, is_expected, is_profiled, tree);
}

pid_t process_tree_oldest_daemon(const struct process_tree *tree, bool takes_any)
{
    const struct process *oldest = NULL;
    for (size_t i = 0; i < tree->open.count; i++) {
        const struct collected_run *member = &tree->members.items[tree->open.items[i]];
        const struct process *process = &member->source.process;
        const pid_t session = process->pid ? getsid(process->pid) : -1;
        if (session >= 0 && process->pid != tree->plan.program &&
            (takes_any || (member->is_fork_of_program && session != getsid(0) &&
                           session != tree->plan.program)) &&
            (!oldest || (COMPARE(process->started, oldest->started)
                             ?: COMPARE(process->pid, oldest->pid)) < 0))
            oldest = process;
    }
    return oldest ? oldest->pid : 0;
}

/* Notes the file if it is in a series under the plan's prefix. `places` is by prefix, from 1. */
static void note_file(const struct process_tree *tree, const char *name, struct map *places,
                      struct collected_series_list *list)
{
    const char *prefix = tree->plan.prefix;
    uint64_t number;
    size_t length = series_name_split(name, strlen(name), &number);
    if (!length || !series_name_extends(name, length, text_basename(prefix)))
        return;
    const char *found =
        intern_format("%.*s%.*s", series_name_folder_length(prefix), prefix, (int)length, name);
    uint64_t *place = map_at(places, (uintptr_t)found);
    if (!*place) {
        vector_push(list, {.prefix = found});
        *place = list->count;
    }
    if (list->items && number > list->items[*place - 1].last_number)
        list->items[*place - 1].last_number = number;
}

static int by_start(const void *left, const void *right)
{
    const struct series_head *a = &((const struct collected_series *)left)->last,
                             *b = &((const struct collected_series *)right)->last;
    return COMPARE(a->started, b->started) ?: COMPARE(a->pid, b->pid);
}

/* `pids` are those that have been found to be the program's so far. */
static bool is_of_program(const struct process_tree *tree, const struct map *pids,
                          const struct series_head *head)
{
    const bool is_known = map_get(pids, head->pid) || map_get(pids, head->parent) ||
                          map_get(&tree->member_of_pid, head->pid) ||
                          map_get(&tree->member_of_pid, head->parent);
    return is_known && !missing_reason(&tree->missing, head->pid) &&
           head->started >= tree->program_started;
}

void process_tree_list_series(const struct process_tree *tree, struct collected_series_list *list)
{
    const char *prefix = tree->plan.prefix;
    struct map places = {0}, pids = {0};
    DIR *folder = opendir(intern_folder(prefix));
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        note_file(tree, entry->d_name, &places, list);
    if (folder)
        closedir(folder);
    for (size_t i = 0; i < list->count; i++) {
        char *path = series_file_name(list->items[i].prefix, list->items[i].last_number);
        series_file_peek(path, &list->items[i].last);
        free(path);
    }

    /* Parents come before their children. */
    vector_sort(list, by_start);
    *map_at(&pids, tree->plan.program) = true;
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct series_head *last = &list->items[i].last;
        if (tree->plan.wrapper ? is_of_program(tree, &pids, last)
                               : map_get(&tree->member_of_run, last->run)) {
            *map_at(&pids, last->pid) = true;
            list->items[count++] = list->items[i];
        }
    }
    list->count = count;
    map_free(&places);
    map_free(&pids);
}

/* A process that went on to exec a profiled program was only a launcher. */
static bool was_profiled_to_the_end(const struct process_tree *tree,
                                    const struct collected_series_list *list, pid_t pid)
{
    const struct collected_run *member = process_tree_latest(tree, pid);
    bool is_found = member && (member->source.path || member->has_died);
    for (size_t i = 0; i < list->count; i++)
        is_found |= list->items[i].last.pid == pid && list->items[i].last.is_at_exit;
    return is_found;
}

void process_tree_add_brief_missing(struct process_tree *tree)
{
    struct missing *missing = &tree->missing;
    struct collected_series_list list = {0};
    if (missing->announced.count)
        process_tree_list_series(tree, &list);
    for (size_t i = 0; i < missing->announced.count; i++) {
        const pid_t pid = missing->announced.items[i].process.pid;
        if ((tree->plan.expects_children || pid == tree->plan.program) &&
            !missing_reason(missing, pid) && !was_profiled_to_the_end(tree, &list, pid))
            vector_push(&missing->list, missing->announced.items[i]);
    }
    vector_free(&list);
}
