#include "view/causal/causal_sentences.h"

#include "util/cursor.h"
#include "util/intern.h"
#include "util/readable.h"
#include "util/text.h"

const char *causal_sentence_line(const struct gains *gains, struct coz_line line)
{
    const char *tail = text_basename(line.file);
    for (size_t i = 0; i < gains->curves.count; i++) {
        const char *other = gains->curves.items[i].line.file;
        while (other != line.file && tail > line.file && text_ends_with(other, tail - 1))
            for (tail--; tail > line.file && tail[-1] != '/';)
                tail--;
    }
    return line.number ? intern_format("%s:%u", tail, line.number) : intern(tail);
}

const char *causal_sentence_point(const struct gain_curve *curve)
{
    struct cursor name = cursor_of(curve->point);
    return cursor_drop_line_number(&name) ? text_basename(curve->point) : curve->point;
}

/* A gain at one point says nothing of another, nor of the whole run. */
static const char *measure_of(const struct gain_curve *curve)
{
    return intern_format(curve->is_latency ? "latency of %s" : "time for each visit to %s",
                         causal_sentence_point(curve));
}

const char *causal_sentence_headline(const struct coz_profile *profile, const struct gains *gains)
{
    if (!gains->curves.count)
        return "No line can be ranked: each needs an experiment with a speed-up and one without.";
    const struct gain_curve *best = &gains->curves.items[0];
    if (best->effect != EFFECT_GAIN) {
        for (size_t i = 0; i < gains->curves.count; i++)
            if (gains->curves.items[i].effect == EFFECT_UNSURE)
                return "No gain is proven yet. A longer run, or fewer lines, narrows the "
                       "intervals.";
        return profile->is_of_allocations
                   ? "None of these sites spends time in the allocator that the program waits for."
                   : "Speeding up any one of these lines would gain nothing.";
    }
    const char *line = causal_sentence_line(gains, best->line);
    const char *measure = measure_of(best);
    if (profile->is_of_allocations && best->best.speedup == 1)
        return intern_format("If malloc and free cost nothing for %s, that would save at least "
                             "%.0f%% of the %s.",
                             line, 100 * best->best.gain, measure);
    return intern_format("Speeding up %s%s would save up to %.0f%% of the %s.",
                         profile->is_of_allocations ? "malloc and free for " : "", line,
                         100 * best->best.gain, measure);
}

const char *causal_sentence_facts(const struct coz_profile *profile, const struct gains *gains)
{
    struct keyset lines = {0};
    for (size_t i = 0; i < profile->experiments.count; i++)
        coz_line_number(&lines, profile->experiments.items[i].line);
    const char *text =
        intern_format("%s on %s", readable_counted(profile->experiments.count, "experiment"),
                      readable_counted(lines.keys.count,
                                       profile->is_of_allocations ? "allocation site" : "line"));
    keyset_free(&lines);
    if (profile->runtime > 0)
        text = intern_format("%s in %s", text, readable_seconds(profile->runtime / 1e9).text);
    if (gains->omits_disturbed)
        text = intern_format("%s; %zu left out for busy cores", text, gains->disturbed);
    return text;
}

struct causal_warnings causal_sentence_warnings(const struct coz_profile *profile,
                                                const struct gains *gains)
{
    struct causal_warnings warnings = {0};
    const char **next = warnings.texts;
    if (gains->is_too_busy)
        *next++ = intern_format(
            "the cores were too busy to trust this result: in %zu of %s, threads waited for one, "
            "on average for %.0f%% of their time. Any CPU time saved then helps, and predictions "
            "fall short. Use a quiet machine, and no more busy threads than cores",
            gains->disturbed, readable_counted(profile->experiments.count, "experiment"),
            100 * gains->core_wait);
    if (gains->lacks_in_flight)
        *next++ = "the file's counts of operations in flight cannot be true, as Coz 0.2.2 writes "
                  "them, so latency points are ranked by throughput";
    return warnings;
}
