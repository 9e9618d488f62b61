#include "view/text/run_summary.h"

#include <math.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "series/series_load.h"
#include "util/intern.h"
#include "util/readable.h"
#include "util/terminal.h"
#include "util/text.h"
#include "view/run_sentences.h"
#include "view/text/workers_text.h"

enum { MOST_SHOWN = 3, MOST_NAMED = 5, COMMAND_COLUMNS = 60, LEAST_ROOM = 64 << 10 };

/* On a busy machine, `run` catches even a brief process once before its exit. */
enum { BRIEF_SNAPSHOTS = 2, BRIEF_MICROSECONDS = 500000 };

/* After this long, no further small process is searched for leaks. */
#define SEARCH_NANOSECONDS UINT64_C(3000000000)

/* A process whose peak is under this share of the largest is not worth the reader's time. */
#define LEAST_SHARE 0.1

/* The path as one word for a shell. */
static const char *shown_path(const struct run_summary *summary, const char *path)
{
    size_t length = summary->folder ? strlen(summary->folder) : 0;
    if (length && strncmp(path, summary->folder, length) == 0 && path[length] == '/')
        path = intern_format("%s%s", path[length + 1] == '-' ? "./" : "", path + length + 1);
    return text_shell_word(path);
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
                member->has_died ? member->ending ?: "was killed or crashed" : "is still running");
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
        if (member->source.run.pid != summary->program && !member->has_exec &&
            (member->has_died || (member->source.path && !summary->is_brief)) &&
            others++ < MOST_NAMED)
            tell_of_member(summary, member);
    if (others > MOST_NAMED)
        fprintf(stderr, "heapsamp: %zu more processes were killed or are still running\n",
                others - MOST_NAMED);
}

/* Returns how many there are. */
static size_t tell_of_missing(const struct run_summary *summary)
{
    const struct missing *missing = collector_missing(summary->collector);
    size_t count = 0;
    for (size_t i = 0; i < missing->list.count; i++) {
        const struct missing_process *found = &missing->list.items[i];
        bool is_told = found->process.pid == summary->program && summary->why_unprofiled;
        if (found->reason && count++ < MOST_NAMED && !is_told)
            fprintf(stderr, "heapsamp: %s\n",
                    sentence_of_missing_process(&(struct snapshot){.pid = found->process.pid,
                                                                   .command = found->command,
                                                                   .missing = found->reason}));
    }
    if (count > MOST_NAMED)
        fprintf(stderr, "heapsamp: %zu more processes were not profiled\n", count - MOST_NAMED);
    return count;
}

static bool is_disk_full(const char *prefix)
{
    struct statvfs disk;
    return statvfs(intern_folder(prefix), &disk) == 0 && disk.f_blocks &&
           (disk.f_bavail * disk.f_frsize < LEAST_ROOM || (disk.f_files && !disk.f_favail));
}

/* The processes that could be loaded, by index. */
struct judged {
    VECTOR(const struct collected_series *) files;
    VECTOR(struct series) series;
    VECTOR(struct leaks) leaks;
};

/* The peak is the highest of many estimates, so their noise raises it. */
static bool is_peak_inflated(const struct series *series, const struct leaks *leaks)
{
    const double MOST_NOISE = 0.15;
    double variance = 0;
    for (size_t i = 0; i < series->sites.count; i++)
        variance += series->sites.items[i].peak_variance;
    return sqrt(variance) > MOST_NOISE * leaks->peak_bytes &&
           leaks->last_live_bytes < leaks->peak_bytes / 2;
}

static void print_judged(const struct judged *judged, const struct worker_group *group)
{
    const struct series *series = &judged->series.items[*group->runs.items];
    const struct leaks *leaks = &judged->leaks.items[*group->runs.items];
    struct terminal terminal = terminal_of(stderr);
    const struct series_point *last = series_last_point(series);
    fputc('\n', stderr);
    workers_text_group(judged->series.items, judged->leaks.items, group, stderr);
    fprintf(stderr, "%s%s%s (pid %d, %s)\n", terminal.bold,
            text_fit(series->last.command ?: "", COMMAND_COLUMNS), terminal.reset,
            (int)series->last.pid, readable_seconds(last->elapsed).text);
    /* The last snapshot is missing if the process still runs, or if the disk was full. */
    bool is_final = series_ends_at_exit(series) || last->trigger == intern("killed") ||
                    series->last.sampling.is_attached;
    fprintf(stderr, "%s %s, total allocated %s, live %s%s%s.\n",
            series->last.sampling.is_attached ? "Since attaching: peak" : "Peak",
            readable_bytes(leaks->peak_bytes).text, readable_bytes(last->allocated_bytes).text,
            is_final ? "at the end " : "", readable_bytes(leaks->last_live_bytes).text,
            is_final ? ""
                     : intern_format(", all as of %s: there is no later snapshot",
                                     readable_seconds(last->elapsed).text));
    if (is_peak_inflated(series, leaks))
        fputs("That peak rests on few samples, and may be far too high. --sample-interval 1 makes "
              "it exact.\n",
              stderr);
    leaks_text_summary(series, leaks, stderr);
}

/* A prefix would take in the children too, so the files are named. */
static void judge(struct loader *loader, const struct collected_series *files,
                  struct judged *judged)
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
    struct series_list list;
    struct error *error = series_load_all(loader, paths.items, paths.count, &list);
    if (error)
        error_print(error);
    if (list.count) {
        vector_push(&judged->files, files);
        vector_push(&judged->series, list.items[--list.count]);
        leaks_analyze(&judged->series.items[judged->series.count - 1], (struct leaks_options){0},
                      vector_extend(&judged->leaks, 1));
    }
    series_list_free(&list);
    for (size_t i = 0; i < paths.count; i++)
        free(paths.items[i]);
    vector_free(&paths);
}

static void judged_free(struct judged *judged)
{
    for (size_t i = 0; i < judged->series.count; i++) {
        leaks_free(&judged->leaks.items[i]);
        series_free(&judged->series.items[i]);
    }
    vector_free(&judged->files);
    vector_free(&judged->series);
    vector_free(&judged->leaks);
}

/* A fork that came and went must not pass for larger than its parent. */
static double weight_of(const struct run_summary *summary, const struct collected_series *files)
{
    double peak = (double)files->last.peak_bytes;
    if (files->last.pid == summary->program)
        peak *= 1 + LEAST_SHARE;
    /* On a busy machine it gathers snapshots just by waiting for its last scan. */
    const bool is_young =
        files->last.forked && files->last.elapsed - files->last.forked < BRIEF_MICROSECONDS;
    return files->last_number > BRIEF_SNAPSHOTS && !is_young ? peak : peak / 2;
}

static int by_peak(const void *left, const void *right, void *summary)
{
    const struct collected_series *a = left, *b = right;
    int order = COMPARE(weight_of(summary, b), weight_of(summary, a))
                    ?: COMPARE(a->last.started, b->last.started);
    return order ?: COMPARE(a->last.pid, b->last.pid);
}

static int by_news(const void *left, const void *right, void *leaks)
{
    const size_t a = *((const struct worker_group *)left)->runs.items,
                 b = *((const struct worker_group *)right)->runs.items;
    const struct leaks *all = leaks;
    return COMPARE(workers_names_leak(&all[b]), workers_names_leak(&all[a]))
        ?: COMPARE(leaks_bytes_of_note(&all[b]), leaks_bytes_of_note(&all[a])) ?: COMPARE(a, b);
}

static bool is_large(const struct run_summary *summary, const struct judged *judged, size_t run)
{
    const struct collected_series *files = judged->files.items[run],
                                  *largest = *judged->files.items;
    const struct series *series = &judged->series.items[run];
    bool is_brief = files->last_number <= (series->last.forked ? BRIEF_SNAPSHOTS : 1) ||
                    series_is_brief_fork(series);
    return files->last.peak_bytes >= LEAST_SHARE * largest->last.peak_bytes &&
           (!is_brief || files == largest || files->last.pid == summary->program);
}

/* The program may be a shell, or a master with workers. Those that leak are shown, and then the
 * largest. */
static void print_processes(const struct run_summary *summary, struct collected_series_list *list,
                            size_t missing_count)
{
    vector_sort_with(list, by_peak, summary);
    struct judged judged = {0};
    size_t count = 0, searched = 0;
    uint64_t deadline = process_clock(CLOCK_MONOTONIC) + SEARCH_NANOSECONDS;
    while (searched < list->count &&
           (searched < MOST_NAMED || process_clock(CLOCK_MONOTONIC) < deadline))
        judge(summary->loader, &list->items[searched++], &judged);
    struct worker_groups groups =
        workers_group(judged.series.items, judged.leaks.items, judged.series.count);
    vector_sort_with(&groups, by_news, judged.leaks.items);
    const struct collected_series *first = list->items;
    for (size_t i = 0, shown = 0; judged.files.items && i < groups.count && shown < MOST_SHOWN;
         i++) {
        const size_t run = *groups.items[i].runs.items;
        if (!leaks_bytes_of_note(&judged.leaks.items[run]) && !is_large(summary, &judged, run))
            continue;
        first = shown++ ? first : judged.files.items[run];
        count += groups.items[i].runs.count;
        judged.series.items[run].missing_count = missing_count;
        print_judged(&judged, &groups.items[i]);
    }
    workers_free(&groups);
    judged_free(&judged);
    if (list->count > count)
        fprintf(stderr, "\n%zu other %s snapshots too.\n", list->count - count,
                list->count - count == 1 ? "process left" : "processes left");
    if (searched < list->count)
        fprintf(stderr,
                "The %zu smallest were not searched for leaks; heapsamp leaks %s takes in all.\n",
                list->count - searched, shown_path(summary, summary->prefix));
    const char *prefix = shown_path(summary, first->prefix);
    fprintf(stderr,
            "\nNext: heapsamp leaks %s\n      heapsamp report %s -o report.html\n"
            "      heapsamp top --type peak_space %s\n",
            prefix, shown_path(summary, summary->prefix),
            shown_file(summary, first->prefix, first->last_number));
    if (summary->root && *summary->root)
        fprintf(stderr, "      Give each --binary-dir %s, where its own files are.\n",
                summary->root);
}

void run_summary_print(const struct run_summary *summary)
{
    tell_of_endings(summary);
    if (summary->is_brief)
        return;
    size_t missing_count = tell_of_missing(summary);
    struct collected_series_list list = {0};
    collector_list_series(summary->collector, &list);
    if (list.count)
        print_processes(summary, &list, missing_count);
    else if (is_disk_full(summary->prefix))
        fprintf(stderr, "heapsamp: there are no snapshots, because the disk is full; make room, or "
                        "choose another with -o\n");
    else if (summary->why_unprofiled || missing_count)
        fprintf(stderr,
                "heapsamp: there are no snapshots, because the program could not be profiled\n");
    else
        fprintf(stderr, "heapsamp: there are no snapshots; the program may have %s\n",
                summary->was_killed ? "died before its live profile was published"
                                    : "an allocator linked in, or have started another that is "
                                      "static or setuid, or with LD_PRELOAD cleared");
    vector_free(&list);
}
