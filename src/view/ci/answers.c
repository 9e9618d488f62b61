#include "view/ci/answers.h"

#include "util/intern.h"
#include "util/readable.h"
#include "util/text.h"
#include "view/finding_sentences.h"
#include "view/run_sentences.h"

enum { COMMAND_COLUMNS = 80, MOST_QUIET_RUNS = 3 };

/* The sentences of a run are in paragraphs. */
static const char *one_line(const char *first, const char *second)
{
    char *text = memory_format("%s%s%s", first ?: "", first && second ? " " : "", second ?: "");
    for (char *at = text; (at = strchr(at, '\n'));)
        *at = ' ';
    const char *line = intern_optional(text);
    free(text);
    return line;
}

static const char *title_of(const struct snapshot *snapshot, const char *source)
{
    return snapshot->command
               ? intern_format("%s (%s)", text_fit(snapshot->command, COMMAND_COLUMNS), source)
               : source;
}

static struct ci_row *add_finding(struct ci_section *section, const struct series *series,
                                  const struct finding *finding, size_t callers)
{
    struct frame_list frames = {0};
    uint32_t site = *finding->sites.items;
    paths_frames(&series->paths, site, &frames);
    struct ci_row *row =
        ci_report_add_row(section, &frames, series->sites.items[site].blamed, callers);
    vector_free(&frames);
    row->cells[0] = finding_verdict_names[finding->verdict];
    row->cells[1] = readable_size(finding->growth.bytes);
    row->cells[2] = readable_size(finding->live_bytes);
    row->explanation =
        one_line(sentence_of_finding(series, finding), sentence_of_blocks(series, finding));
    return row;
}

static void add_run(struct ci_report *report, const struct series *series,
                    const struct leaks *leaks, const bool *is_above, size_t rows, size_t callers)
{
    struct ci_section section = {
        .title = title_of(&series->last, series_last_point(series)->source),
        .headline = one_line(sentence_headline(series, leaks), sentence_ending(series)),
        .notes = one_line(sentence_coverage(series, leaks), sentence_advice(series, leaks)),
    };
    for (size_t i = 0; i < leaks->findings.count && (!rows || section.rows.count < rows); i++) {
        const struct finding *finding = &leaks->findings.items[i];
        bool fails = is_above ? *is_above && finding->verdict <= VERDICT_GROWING
                              : finding_is_urgent(finding);
        if (!finding->suppression && finding->verdict <= VERDICT_UNSURE &&
            (fails || leaks_is_notable(series, leaks, finding)))
            add_finding(&section, series, finding, callers)->fails = fails;
    }
    vector_push(&report->sections, section);
}

void ci_add_leaks(struct ci_report *report, const struct series_list *list,
                  const struct leaks *leaks, const bool *is_above, size_t rows, size_t callers)
{
    memcpy(report->headings, (const char *[CI_MOST_COLUMNS]){"Verdict", "Growth", "Live"},
           sizeof(report->headings));
    size_t *order = list->count ? leaks_order_runs(list->items, leaks, list->count) : NULL;
    size_t quiet = 0;
    for (size_t i = 0; i < list->count; i++) {
        size_t run = order[i];
        if (!rows || (is_above && is_above[run]) ||
            leaks_has_news(&list->items[run], &leaks[run]) || ++quiet <= MOST_QUIET_RUNS)
            add_run(report, &list->items[run], &leaks[run], is_above ? &is_above[run] : NULL, rows,
                    callers);
    }
    free(order);
    if (quiet > MOST_QUIET_RUNS)
        vector_push(&report->sections,
                    {.title = readable_counted(quiet - MOST_QUIET_RUNS, "more run"),
                     .headline = "No leak of note found."});
    for (size_t i = 0; i < list->missing.count; i++) {
        const struct snapshot *missing = &list->missing.items[i];
        vector_push(&report->sections,
                    {.title = intern_format("process %d", (int)missing->pid),
                     .headline = intern_format("Cannot tell whether all is well: %s.",
                                               sentence_of_missing_process(missing))});
    }
}

static const char *headline_of(const struct ranking *ranking)
{
    const struct row *total = &ranking->total;
    const char *unit = ranking->type.unit, *interval = ranking_view_interval(ranking, total);
    const char *text = intern_format("The total of %s is %s", ranking->type.name,
                                     readable_value((double)total->after, unit).text);
    if (ranking->before)
        text =
            intern_format("%s, from %s: %s", text, readable_value((double)total->before, unit).text,
                          readable_change((double)total->value, unit).text);
    if (ranking->before && total->before > 0)
        text = intern_format("%s or %+.1f%%", text,
                             100 * (double)total->value / (double)total->before);
    return *interval ? intern_format("%s (%s%s).", text, interval,
                                     total->within_noise ? ", within noise" : "")
                     : intern_format("%s.", text);
}

void ci_add_ranking(struct ci_report *report, const struct ranking_view *view, bool is_above)
{
    const struct ranking *ranking = view->ranking;
    const struct profile *before = ranking->before, *after = ranking->after;
    const char *unit = ranking->type.unit;
    memcpy(report->headings,
           (const char *[CI_MOST_COLUMNS]){before ? "Change" : "Value", "95% interval",
                                           before ? "Now" : NULL},
           sizeof(report->headings));
    size_t hidden = ranking->rows.count - view->rows;
    struct ci_section section = {
        .title = title_of(&after->snapshot,
                          before ? intern_format("%s to %s", before->source, after->source)
                                 : after->source),
        .headline = headline_of(ranking),
        .notes = one_line(
            hidden ? intern_format("Not shown: %s.", readable_counted(hidden, "more site")) : NULL,
            ranking->rebuilt ? "The builds differ, so sites are matched by function names." : NULL),
    };
    struct frame_list frames = {0};
    for (const struct row *site = ranking->rows.items; site < ranking->rows.items + view->rows;
         site++) {
        paths_frames(&ranking->paths, site->path, &frames);
        struct ci_row *row = ci_report_add_row(
            &section, &frames, blame_frame(view->blame, frames.items, frames.count), view->callers);
        row->cells[0] =
            intern((before ? readable_change : readable_value)((double)site->value, unit).text);
        row->cells[1] = ranking_view_interval(ranking, site);
        row->cells[2] = intern(readable_value((double)site->after, unit).text);
        row->explanation = site->within_noise ? "Sampling alone could explain the change." : NULL;
        row->fails = is_above && before && site->value > 0 && !site->within_noise;
    }
    vector_free(&frames);
    vector_push(&report->sections, section);
}
