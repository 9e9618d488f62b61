#include "view/text/leaks_text.h"

#include <inttypes.h>
#include <math.h>

#include "util/cursor.h"
#include "util/intern.h"
#include "util/readable.h"
#include "util/text.h"
#include "view/counted.h"
#include "view/finding_sentences.h"
#include "view/lead_sentences.h"
#include "view/report/report_source.h"
#include "view/resident_share.h"
#include "view/run_sentences.h"
#include "view/text/call_path.h"

enum { INDENT = 11, SPARK_COLUMNS = 20, PROSE_COLUMNS = 100, SUMMARY_ROWS = 3, QUIET_ROWS = 3 };

#define LEAST_PART 0.02 /* Of the peak, or of the pinned bytes. */
#define LEAST_NEWS 0.1  /* Of the heap: what does not leak is worth a row from this on. */

struct printer {
    struct terminal terminal;
    const struct series *series;
    const struct leaks *leaks;
};

/* Breaks lines only on a terminal, so that a sentence in a log can be searched for. */
static void print_prose(const struct terminal *terminal, size_t indent, const char *text)
{
    size_t columns = terminal->columns < PROSE_COLUMNS ? terminal->columns : PROSE_COLUMNS;
    for (struct cursor rest = cursor_of(text); !cursor_done(rest);) {
        struct cursor line = cursor_until(&rest, '\n');
        size_t used = 0;
        for (struct cursor word; !cursor_done(word = cursor_word(&line));) {
            const char *shown = text_printable(intern_bytes(word.at, cursor_size(word)));
            if (used && columns && used + 1 + text_width(shown) > columns) {
                fputc('\n', terminal->stream);
                used = 0;
            }
            size_t gap = used ? 1 : indent;
            fprintf(terminal->stream, "%*s%s", (int)gap, "", shown);
            used += gap + text_width(shown);
        }
        fputc('\n', terminal->stream);
    }
}

/* Columns are even in time, however the snapshots are spaced. */
static void print_sparkline(const struct printer *printer, const struct finding *finding)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const struct series_point *points = printer->series->points.items;
    size_t last = printer->series->points.count - 1;
    double *live = memory_zeroed(last + 1, sizeof(*live)), top = 0;
    finding_history(printer->series, finding, live);
    for (size_t i = 0; i <= last; i++)
        top = fmax(top, live[i]);
    size_t columns = last < SPARK_COLUMNS ? last + 1 : SPARK_COLUMNS;
    double step = (points[last].elapsed - points[0].elapsed) / (double)(columns - 1);
    for (size_t column = 0, point = 0; column < columns; column++) {
        double time = points[0].elapsed + step * (double)column;
        while (point < last && (column + 1 == columns ||
                                points[point].elapsed + points[point + 1].elapsed < 2 * time))
            point++;
        size_t highest = COUNT_OF(bars) - 1;
        size_t bar = top ? (size_t)lround(live[point] / top * (double)highest) : 0;
        fputs(bars[bar], printer->terminal.stream);
    }
    free(live);
}

static const char *rate_text(const struct series *series, const struct finding *finding)
{
    const char *unit = series->clock == SERIES_ORDER ? "/snapshot" : "/s";
    double scale = 1;
    if (series->clock != SERIES_ORDER && finding->growth.rate_interval.high < 1024) {
        unit = "/h";
        scale = 3600;
    }
    const char *rate =
        intern_format("%s%s", readable_change(finding->growth.rate * scale, "bytes").text, unit);
    if (finding->growth.rate_interval.high - finding->growth.rate_interval.low <
        0.002 * fabs(finding->growth.rate))
        return rate;
    return intern_format("%s (%s to %s)", rate,
                         readable_bytes(finding->growth.rate_interval.low * scale).text,
                         readable_bytes(finding->growth.rate_interval.high * scale).text);
}

static void print_progress(const struct printer *printer, const struct finding *finding)
{
    enum { MOST_POINTS = 4 };
    const struct series *series = printer->series;
    for (size_t i = 0; i < series->progress_names.count && i < MOST_POINTS; i++) {
        double bytes = finding_per_progress(series, finding, i);
        if (isnan(bytes))
            continue;
        const char *amount =
            bytes < 1000 ? intern_format("%.3g bytes", bytes) : intern(readable_bytes(bytes).text);
        fprintf(printer->terminal.stream, "%*s%s leaked per %s\n", INDENT, "", amount,
                text_printable(series->progress_names.items[i]));
    }
}

static void print_resident(const struct printer *printer, const struct finding *finding,
                           double bytes)
{
    if (resident_differs(finding->resident_share * bytes, bytes))
        fprintf(printer->terminal.stream, " (%s in RAM)",
                readable_bytes(finding->resident_share * bytes).text);
}

static void print_figures(const struct printer *printer, const struct finding *finding)
{
    FILE *stream = printer->terminal.stream;
    fprintf(stream, "%*s", INDENT, "");
    if (printer->series->points.count > 1) {
        print_sparkline(printer, finding);
        fputs("  ", stream);
    }
    fprintf(stream, "%s live", readable_bytes(finding->live_bytes).text);
    print_resident(printer, finding, finding->live_bytes);
    if (finding->verdict <= VERDICT_UNSURE && finding->growth.rate > 0)
        fprintf(stream, ", %s", rate_text(printer->series, finding));
    fputc('\n', stream);
    if (finding->verdict == VERDICT_LEAK && finding->growth.rate > 0)
        print_progress(printer, finding);
}

static void print_verdict(const struct terminal *terminal, const struct finding *finding)
{
    enum verdict verdict = finding->verdict;
    bool is_urgent = finding_is_urgent(finding);
    const char *colours[VERDICT_COUNT] = {is_urgent ? terminal->red : "",
                                          terminal->yellow,
                                          terminal->yellow,
                                          terminal->green,
                                          terminal->green,
                                          terminal->dim};
    fprintf(terminal->stream, "%s%s%-*s%s", is_urgent ? terminal->bold : "", colours[verdict],
            INDENT, finding_verdict_names[verdict], terminal->reset);
}

/* Without `callers`, only the blamed frame. */
static void print_path(const struct printer *printer, const struct finding *finding,
                       const size_t *callers)
{
    const struct series *series = printer->series;
    uint32_t site = *finding->sites.items;
    const struct path *path = &series->paths.list.items[site];
    struct frame_list frames = {0};
    paths_frames(&series->paths, site, &frames);
    struct call_path shown = {frames.items, frames.count, series->sites.items[site].blamed,
                              path->kind, .cut = path->cut};
    if (!callers)
        shown = (struct call_path){frames.items + shown.blamed, 1, .kind = path->kind};
    print_verdict(&printer->terminal, finding);
    call_path_print(&printer->terminal, &shown, INDENT, INDENT, callers ? *callers : 1);
    vector_free(&frames);
    if (callers && finding->path_count > 1)
        fprintf(printer->terminal.stream, "%*s%sand %zu more %s through this line%s\n", INDENT, "",
                printer->terminal.dim, finding->path_count - 1,
                finding->path_count == 2 ? "path" : "paths", printer->terminal.reset);
}

/* Ends a row with a site's blamed frame. */
static void print_line(const struct printer *printer, uint32_t site, size_t used)
{
    struct call_path line = {series_blamed_frame(printer->series, site), 1,
                             .kind = printer->series->paths.list.items[site].kind};
    call_path_print(&printer->terminal, &line, used, INDENT, 1);
}

static void print_members(const struct printer *printer, const struct finding *finding, size_t most)
{
    FILE *stream = printer->terminal.stream;
    size_t count = finding->members.count, shown = most && count > most + 1 ? most : count;
    for (size_t i = 0; i < shown; i++)
        print_line(printer, finding->members.items[i].site,
                   fprintf(stream, "%*swith %s from ", INDENT, "",
                           readable_bytes(finding->members.items[i].bytes).text));
    if (shown < count)
        fprintf(stream, "%*sand members from %zu more lines\n", INDENT, "", count - shown);
}

/* Without `callers`, only the likeliest. */
static void print_leads(const struct printer *printer, const struct finding *finding,
                        const size_t *callers)
{
    enum { LEAD_INDENT = INDENT + 2, CALLERS = 3 };
    const struct leads leads = leads_of(printer->series, finding);
    struct frame_list frames = {0};
    for (size_t i = 0; i < leads.count && (callers || !i); i++) {
        print_prose(&printer->terminal, INDENT,
                    intern_format("Lead: %s", sentence_of_lead(&leads.items[i])));
        leads_frames(printer->series, &leads.items[i].lead, &frames);
        const char **lines = report_source_read(&(struct report_source){0}, &frames);
        fprintf(printer->terminal.stream, "%*s", LEAD_INDENT, "");
        call_path_print(&printer->terminal,
                        &(struct call_path){frames.items, frames.count, .source = *lines},
                        LEAD_INDENT, LEAD_INDENT, callers && !*callers ? 0 : CALLERS);
        free((void *)lines);
    }
    vector_free(&frames);
    if (leads.count_size)
        print_prose(&printer->terminal, INDENT, sentence_of_second_run(&leads));
    if (leads.contents)
        print_prose(&printer->terminal, INDENT, "Of the lost blocks that were compared:");
    for (const struct content *content = leads.contents; content; content = content->next)
        fprintf(printer->terminal.stream, "%*s%s\n", LEAD_INDENT, "", sentence_of_content(content));
}

static void print_finding(const struct printer *printer, const struct finding *finding,
                          const size_t *callers)
{
    print_path(printer, finding, callers);
    print_figures(printer, finding);
    print_prose(&printer->terminal, INDENT, sentence_of_finding(printer->series, finding));
    print_prose(&printer->terminal, INDENT, sentence_of_blocks(printer->series, finding) ?: "");
    if (callers)
        print_members(printer, finding, *callers);
    if (finding->verdict <= VERDICT_GROWING)
        print_leads(printer, finding, callers);
}

struct share {
    const struct finding *finding;
    double bytes;
};

static int largest_first(const void *left, const void *right)
{
    const struct share *a = left, *b = right;
    return COMPARE(b->bytes, a->bytes) ?: COMPARE(a->finding, b->finding);
}

enum measure { AT_PEAK, AT_END, PINNED };

/* The few lines with the most bytes by that measure. */
static void print_parts(const struct printer *printer, enum measure measure, const char *heading)
{
    VECTOR(struct share) parts = {0};
    double whole = 0;
    for (size_t i = 0; i < printer->leaks->findings.count; i++) {
        const struct finding *finding = &printer->leaks->findings.items[i];
        double share = isnan(finding->resident_share) ? 1 : finding->resident_share;
        const double bytes[] = {finding->peak_bytes, share * finding->live_bytes,
                                finding->pinned_bytes};
        vector_push(&parts, {finding, bytes[measure]});
        whole += bytes[measure];
    }
    vector_sort(&parts, largest_first);
    for (size_t i = 0;
         i < parts.count && i < SUMMARY_ROWS && parts.items[i].bytes > LEAST_PART * whole; i++) {
        if (!i)
            print_prose(&printer->terminal, 0, heading);
        fprintf(printer->terminal.stream, "%*s  ", INDENT - 2,
                readable_bytes(parts.items[i].bytes).text);
        print_line(printer, *parts.items[i].finding->sites.items, INDENT);
    }
    vector_free(&parts);
}

/* A job's memory is that of its peak, and so is that of a service which has since let go of most.
 */
static bool is_peak_news(const struct printer *printer)
{
    int64_t live = printer->series->points.items[printer->leaks->point].live_bytes;
    return printer->leaks->program == PROGRAM_JOB || live < printer->series->last.peak.bytes / 2;
}

/* Whatever the verdict, says what held the memory, unless the leaks that follow say it. `peak` is
 * what to call the peak. */
static void print_holders(const struct printer *printer, const char *peak)
{
    enum { LEAST_PEAK = 256 << 10 };
    const struct snapshot *last = &printer->series->last;
    const struct leaks *leaks = printer->leaks;
    if (leaks->only_lost || last->peak.bytes < LEAST_PEAK)
        return;
    if (!is_peak_news(printer)) {
        if (leaks->urgent_bytes <
            (1 - LEAST_NEWS) * (double)printer->series->points.items[leaks->point].live_bytes)
            print_parts(printer, AT_END, "The memory was held by:");
        return;
    }
    const char *heading = intern_format("%s was held by:", peak);
    if (last->activity.peak_rss &&
        resident_differs((double)last->activity.peak_rss, (double)last->peak.bytes))
        heading = intern_format("Much of the heap was never touched: RSS stayed below %s. %s",
                                readable_bytes((double)last->activity.peak_rss).text, heading);
    print_parts(printer, AT_PEAK, heading);
}

static void print_memory(const struct printer *printer)
{
    print_prose(&printer->terminal, 0, sentence_memory(printer->series, printer->leaks) ?: "");
    if (printer->leaks->account.cause == CAUSE_ALLOCATOR_HOLDS)
        print_parts(printer, PINNED,
                    "Freed memory that stays in RAM because of a few live blocks from:");
}

void leaks_text_title(const struct series *series, FILE *stream)
{
    enum { COMMAND_COLUMNS = 36 };
    const struct series_point *first = series->points.items;
    size_t count = series->points.count;
    if (series->last.command)
        fprintf(stream, "%s (pid %" PRId64 "): ",
                text_fit(text_printable(series->last.command), COMMAND_COLUMNS), series->last.pid);
    fprintf(stream, "%zu %s", count, count == 1 ? "snapshot" : "snapshots");
    if (series->clock == SERIES_RECORDED || (series->clock == SERIES_FILE_TIMES && count > 1))
        fprintf(stream, " %s %s%s", count == 1 ? "at" : "over",
                readable_seconds(first[count - 1].elapsed).text,
                series->clock == SERIES_FILE_TIMES ? " by the files' times" : "");
    fprintf(stream, ", %s%s\n", count == 1 ? "" : "up to ",
            text_printable(first[count - 1].source));
}

static void print_headline(const struct printer *printer)
{
    const struct terminal *terminal = &printer->terminal;
    fprintf(terminal->stream, "%s%s%s%s\n", terminal->bold,
            printer->leaks->urgent_bytes ? terminal->red : "",
            sentence_headline(printer->series, printer->leaks), terminal->reset);
}

static void print_left_out(const struct printer *printer, const size_t *shown)
{
    const char *text = "";
    for (size_t verdict = 0; verdict < VERDICT_COUNT; verdict++)
        if (printer->leaks->counts[verdict] > shown[verdict])
            text = intern_format("%s%s%zu %s", text, *text ? ", " : "",
                                 printer->leaks->counts[verdict] - shown[verdict],
                                 finding_verdict_names[verdict]);
    if (*text)
        print_prose(&printer->terminal, 0,
                    intern_format("Other sites: %s. --limit 0 shows them.", text));
}

/* A line for the user's own patterns, and one for each other source of them. */
static void print_suppressed(const struct printer *printer)
{
    const struct finding *findings = printer->leaks->findings.items;
    struct total {
        const char *source, *pattern;
        size_t count;
        double bytes;
    };
    VECTOR(struct total) totals = {0};
    for (size_t i = 0; i < printer->leaks->findings.count; i++) {
        const char *source = findings[i].suppression_source;
        if (!findings[i].suppression || (findings[i].verdict > VERDICT_GROWING && !source))
            continue;
        struct total key = {.source = source, .pattern = source ? findings[i].suppression : NULL};
        size_t at = 0;
        while (at < totals.count && totals.items[at].pattern != key.pattern)
            at++;
        if (at == totals.count)
            vector_push(&totals, key);
        totals.items[at].count++;
        totals.items[at].bytes += findings[i].growth.bytes;
    }
    for (const struct total *total = totals.items; total < totals.items + totals.count; total++)
        print_prose(&printer->terminal, 0,
                    intern_format("Suppressed: %s, %s%s.", counted((int64_t)total->count, "leak"),
                                  readable_bytes(total->bytes).text,
                                  total->source ? intern_format(", by leak:%s in %s",
                                                                total->pattern, total->source)
                                                : ""));
    vector_free(&totals);
}

/* What does not grow gets a row only if it is much of the process's memory. */
static bool is_worth_a_row(const struct series *series, const struct leaks *leaks,
                           const struct finding *finding)
{
    enum { LEAST_BYTES = 1 << 20 };
    double bytes = fmax(finding->live_bytes, finding->peak_bytes);
    double heap = fmax((double)series->last.peak.bytes,
                       (double)series->points.items[leaks->point].live_bytes);
    return finding->verdict <= VERDICT_UNSURE ? leaks_is_notable(series, leaks, finding)
                                              : bytes > fmax(LEAST_BYTES, LEAST_NEWS * heap);
}

void leaks_text_print(const struct series *series, const struct leaks *leaks,
                      struct leaks_text_options options, FILE *stream)
{
    struct printer printer = {terminal_of(stream), series, leaks};
    leaks_text_title(series, stream);
    print_headline(&printer);
    print_prose(&printer.terminal, 0, sentence_ending(series) ?: "");
    if (is_peak_news(&printer))
        print_holders(&printer,
                      intern_format("The peak of %s", readable_bytes(leaks->peak_bytes).text));
    size_t shown[VERDICT_COUNT] = {0};
    for (size_t i = 0; i < leaks->findings.count && !leaks->findings.items[i].suppression; i++) {
        const struct finding *finding = &leaks->findings.items[i];
        bool is_suspect = finding->verdict <= VERDICT_UNSURE;
        size_t most = (finding->verdict == VERDICT_LEAK && !finding->is_dropped_at_exit) ||
                              options.rows < QUIET_ROWS
                          ? options.rows
                          : QUIET_ROWS;
        if (most && (shown[finding->verdict] >= most || !is_worth_a_row(series, leaks, finding)))
            continue;
        shown[finding->verdict]++;
        fputc('\n', stream);
        print_finding(&printer, finding, is_suspect || !options.callers ? &options.callers : NULL);
    }
    fputc('\n', stream);
    print_left_out(&printer, shown);
    print_suppressed(&printer);
    print_prose(&printer.terminal, 0, sentence_coverage(series, leaks));
    print_memory(&printer);
    print_prose(&printer.terminal, 0, sentence_advice(series, leaks) ?: "");
}

void leaks_text_summary(const struct series *series, const struct leaks *leaks, FILE *stream)
{
    struct printer printer = {terminal_of(stream), series, leaks};
    print_holders(&printer, "The peak");
    print_headline(&printer);
    /* A job's growth is in the lines of its peak already. */
    bool shows_unsure = !leaks->counts[VERDICT_LEAK] && leaks->program != PROGRAM_JOB;
    for (size_t i = 0; i < leaks->findings.count && i < SUMMARY_ROWS; i++) {
        const struct finding *finding = &leaks->findings.items[i];
        bool is_own = series->sites.items[*finding->sites.items].is_own;
        if ((finding->verdict <= (shows_unsure ? VERDICT_UNSURE : VERDICT_LEAK) ||
             finding->probable_bytes) &&
            (!finding->is_dropped_at_exit || is_own) && !finding->is_minor &&
            !finding->suppression && leaks_is_notable(series, leaks, finding))
            print_finding(&printer, finding, NULL);
    }
    print_suppressed(&printer);
    if (!leaks->urgent_bytes || series->last.scan.skipped.reason ||
        snapshot_lacks_blocks(&series->last) || series->last.sampling.is_attached)
        print_prose(&printer.terminal, 0, sentence_coverage(series, leaks));
    if (leaks->account.cause > CAUSE_TRACKED)
        print_memory(&printer);
    print_prose(&printer.terminal, 0, sentence_advice(series, leaks) ?: "");
}
