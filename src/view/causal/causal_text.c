#include "view/causal/causal_view.h"

#include <math.h>

#include "util/intern.h"
#include "util/readable.h"
#include "util/terminal.h"
#include "util/text.h"
#include "view/causal/causal_sentences.h"

static const char *signed_percent(double share)
{
    double percent = round(1000 * share) / 10;
    return percent == 0 ? "0.0%" : intern_format("%+.*f%%", fabs(percent) < 1000, percent);
}

static void print_row(const struct gains *gains, const struct gain_curve *curve,
                      struct terminal terminal)
{
    const char *colours[] = {[EFFECT_GAIN] = terminal.green,
                             [EFFECT_UNSURE] = "",
                             [EFFECT_NONE] = terminal.dim,
                             [EFFECT_LOSS] = terminal.red};
    struct gain_point best = curve->best;
    const char *interval = isnan(best.low) ? "unknown"
                                           : intern_format("%s to %s", signed_percent(best.low),
                                                           signed_percent(best.high));
    const char *samples =
        isnan(curve->sample_share) ? "" : intern_format("%.1f%%", 100 * curve->sample_share);
    fprintf(terminal.stream, "%s%-6s  %9s%s  %-18s  %7.0f%%  %7s  %5zu  %s\n",
            colours[curve->effect], gains_effect_names[curve->effect], signed_percent(best.gain),
            terminal.reset, interval, 100 * best.speedup, samples, curve->experiments,
            text_printable(causal_sentence_line(gains, curve->line)));
}

/* `first` is the best of its point's curves. */
static void print_point(const struct gains *gains, const struct gain_curve *first, size_t most_rows,
                        struct terminal terminal)
{
    fprintf(terminal.stream, "\n%s%s %s%s: %s for each %s\n", terminal.bold,
            first->is_latency ? "Latency of" : "Progress at", text_printable(first->point),
            terminal.reset, readable_seconds(first->baseline / 1e9).text,
            first->is_latency ? "operation" : "visit");
    fprintf(terminal.stream, "%s%-6s  %9s  %-18s  %8s  %7s  %5s  %s%s\n", terminal.dim, "EFFECT",
            "BEST GAIN", "95% INTERVAL", "SPEED-UP", "SAMPLES", "TRIES", "LINE", terminal.reset);
    size_t rows = 0;
    for (const struct gain_curve *curve = first; curve < gains->curves.items + gains->curves.count;
         curve++)
        if (causal_is_same_point(curve, first) && (++rows <= most_rows || !most_rows))
            print_row(gains, curve, terminal);
    if (most_rows && rows > most_rows)
        fprintf(terminal.stream, "and %zu more; -n 0 shows all\n", rows - most_rows);
}

void causal_text_print(const struct coz_profile *profile, const struct gains *gains,
                       size_t most_rows, FILE *stream)
{
    struct terminal terminal = terminal_of(stream);
    fprintf(stream, "%s%s%s\n%s: %s\n", terminal.bold,
            text_printable(causal_sentence_headline(profile, gains)), terminal.reset,
            text_printable(profile->source), causal_sentence_facts(profile, gains));
    for (size_t i = 0; i < gains->curves.count; i++) {
        const struct gain_curve *curve = &gains->curves.items[i], *first = gains->curves.items;
        while (!causal_is_same_point(first, curve))
            first++;
        if (first == curve)
            print_point(gains, curve, most_rows, terminal);
    }
    if (profile->is_of_allocations && gains->curves.count)
        fputs("\n" CAUSAL_SENTENCE_AT_LEAST "\n", stream);
}
