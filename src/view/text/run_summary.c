#include "view/text/run_summary.h"

#include <unistd.h>

#include "series/series_load.h"
#include "util/intern.h"
#include "util/readable.h"
#include "util/terminal.h"
#include "util/text.h"
#include "view/text/leaks_text.h"

enum { MOST_JUDGED = 3, MOST_NAMED = 5, COMMAND_COLUMNS = 60 };

/* A process whose peak is under this share of the largest is not worth the reader's time. */
#define LEAST_SHARE 0.1

/* The path as one word for a shell. */
static const char *shown_path(const struct run_summary *summary, const char *path)
{
    size_t length = summary->folder ? strlen(summary->folder) : 0;
    if (length && strncmp(path, summary->folder, length) == 0 && path[length] == '/')
        path = intern_format("%s%s", path[length + 1] == '-' ? "./" : "", path + length + 1);
    if (!strpbrk(path, " \t\n!\"#$&'()*;<>?[\\]^`{|}~"))
        return text_printable(intern(path));
    VECTOR(char) quoted = {0};
    for (; *path; path++)
        vector_append(&quoted, *path == '\'' ? "'\\''" : path, *path == '\'' ? 4 : 1);
    path = intern_format("'%.*s'", (int)quoted.count, quoted.items);
    vector_free(&quoted);
    return text_printable(path);
}

static const char *shown_file(const struct run_summary *summary, const char *prefix,
                              uint64_t number)
{
    char *path = series_file_name(prefix, number);
    const char *shown = shown_path(summary, path);
    free(path);
    return shown;
}

static void tell_of_member(const struct run_summary *summary, const struct collected_run *member)
{
    const struct record_run *run = &member->source.run;
    if (run->pid != summary->program)
        fprintf(stderr, "heapsamp: process %d (%s) %s\n", run->pid,
                text_fit(run->command, COMMAND_COLUMNS),
                member->has_died ? "was killed or crashed" : "is still running");
    if (member->final_number)
        fprintf(stderr, "heapsamp: its last state is in %s\n",
                shown_file(summary, member->writer.prefix, member->final_number));
    else if (!member->has_died)
        fprintf(stderr, "heapsamp: to follow it, run: heapsamp watch %d\n", run->pid);
}

static void tell_of_endings(const struct run_summary *summary)
{
    const struct collected_run *member;
    if (!summary->is_brief || summary->was_killed)
        fprintf(stderr, "heapsamp: %s %s\n", text_printable(summary->name), summary->ending);
    for (size_t i = 0; (member = collector_run(summary->collector, i)); i++)
        if (member->has_died && member->source.run.pid == summary->program &&
            (!summary->is_brief || summary->was_killed))
            tell_of_member(summary, member);
    size_t others = 0;
    for (size_t i = 0; (member = collector_run(summary->collector, i)); i++)
        if (member->source.run.pid != summary->program &&
            (member->has_died || (member->source.path && !summary->is_brief)) &&
            others++ < MOST_NAMED)
            tell_of_member(summary, member);
    if (others > MOST_NAMED)
        fprintf(stderr, "heapsamp: %zu more processes were killed or are still running\n",
                others - MOST_NAMED);
}

static void judge(const struct series *series)
{
    struct terminal terminal = terminal_of(stderr);
    const struct series_point *last = &series->points.items[series->points.count - 1];
    fprintf(stderr, "\n%s%s%s (pid %d, %s)\n", terminal.bold,
            text_fit(series->last.command ?: "", COMMAND_COLUMNS), terminal.reset,
            (int)series->last.pid, readable_seconds(last->elapsed).text);
    fprintf(stderr, "Peak %s, total allocated %s, live at the end %s.\n",
            readable_bytes(series->last.peak.bytes).text,
            readable_bytes(last->allocated_bytes).text, readable_bytes(last->live_bytes).text);
    struct leaks leaks;
    leaks_analyze(series, NULL, &leaks);
    leaks_text_summary(series, &leaks, stderr);
    leaks_free(&leaks);
}

/* A prefix would take in the children too, so the files are named. */
static void judge_files(struct loader *loader, const struct collected_series *files)
{
    VECTOR(char *) paths = {0};
    for (uint64_t number = 1; number <= files->last_number; number++) {
        char *path = series_file_name(files->prefix, number);
        struct series_head head;
        if (series_file_peek(path, &head) && head.run == files->last.run)
            vector_push(&paths, path);
        else
            free(path);
    }
    struct series series;
    struct error *error = series_load(loader, paths.items, paths.count, &series);
    if (error) {
        error_print(error);
    } else {
        judge(&series);
        series_free(&series);
    }
    for (size_t i = 0; i < paths.count; i++)
        free(paths.items[i]);
    vector_free(&paths);
}

/* A fork that came and went must not pass for larger than its parent. */
static uint64_t weight_of(const struct collected_series *files)
{
    return files->last.peak_bytes / (files->last_number > 1 ? 1 : 2);
}

static int by_peak(const void *left, const void *right)
{
    const struct collected_series *a = left, *b = right;
    int order = COMPARE(weight_of(b), weight_of(a)) ?: COMPARE(a->last.started, b->last.started);
    return order ?: COMPARE(a->last.pid, b->last.pid);
}

/* The program may be a shell, or a master with workers, so the largest heaps are the ones judged.
 */
static void judge_largest(const struct run_summary *summary, struct collected_series_list *list)
{
    vector_sort(list, by_peak);
    const struct collected_series *largest = list->items;
    size_t judged = 0;
    for (const struct collected_series *files = largest; files < largest + list->count; files++) {
        bool is_large = files->last.peak_bytes >= LEAST_SHARE * largest->last.peak_bytes;
        /* A fork that came and went has little but what it inherited. */
        bool is_substantial =
            files->last_number > 1 || files == largest || files->last.pid == summary->program;
        if (is_large && is_substantial && judged < MOST_JUDGED) {
            judge_files(summary->loader, files);
            judged++;
        }
    }
    if (list->count > judged)
        fprintf(stderr, "\n%zu other %s snapshots too.\n", list->count - judged,
                list->count - judged == 1 ? "process left" : "processes left");
    const char *prefix = shown_path(summary, largest->prefix);
    fprintf(stderr,
            "\nNext: heapsamp leaks %s\n      heapsamp report %s -o report.html\n"
            "      heapsamp top --type peak_space %s\n",
            prefix, prefix, shown_file(summary, largest->prefix, largest->last_number));
}

void run_summary_print(const struct run_summary *summary)
{
    tell_of_endings(summary);
    if (summary->is_brief)
        return;
    struct collected_series_list list = {0};
    collector_list_series(summary->collector, &list);
    if (list.count)
        judge_largest(summary, &list);
    else if (summary->obstacle)
        fprintf(stderr,
                "heapsamp: there are no snapshots, because the program could not be profiled\n");
    else
        fprintf(stderr, "heapsamp: there are no snapshots; the program may have %s\n",
                summary->was_killed ? "died before its live profile was published"
                                    : "an allocator linked in, or have started another that is "
                                      "static or setuid, or with LD_PRELOAD cleared");
    vector_free(&list);
}
