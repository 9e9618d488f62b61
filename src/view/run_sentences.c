#include "view/run_sentences.h"

#include <ctype.h>
#include <math.h>

#include "util/intern.h"
#include "util/readable.h"
#include "util/text.h"

enum { FEW_SNAPSHOTS = 5, ENOUGH_SNAPSHOTS = 20, FINER = 16 };

/* Adds a sentence to those in `text`, which may be NULL. */
static PRINTF_LIKE(2) const char *add(const char *text, const char *format, ...)
{
    char *added = MEMORY_FORMAT_ARGUMENTS(format);
    text = intern_format("%s%s%s", text ?: "", text && *added != '\n' ? " " : "", added);
    free(added);
    return text;
}

const char *sentence_of_missing(const struct snapshot *snapshot)
{
    if (snapshot->drops.samples)
        return intern_format("%s could not be recorded",
                             readable_counted(snapshot->drops.samples, "sample"));
    if (!snapshot->drops.hooks)
        return intern_format("the program has an allocator of its own (%s), which is not hooked",
                             text_printable(snapshot->sampling.unhooked));
    return intern_format("%s could not be installed",
                         readable_counted(snapshot->drops.hooks, "allocator hook"));
}

const char *sentence_of_missing_process(const struct snapshot *missing)
{
    enum { COMMAND_COLUMNS = 60 };
    return intern_format("process %d (%s) was not profiled: %s", (int)missing->pid,
                         text_fit(missing->command ?: "", COMMAND_COLUMNS),
                         text_printable(missing->missing));
}

/* The leaks that matter, or NULL. */
static const char *of_leaks(const struct leaks *leaks)
{
    static const char *const labels[] = {
        [REACH_LOST] = "lost", [REACH_HELD] = "held", [REACH_UNKNOWN] = "of growth"};
    static const enum reachability order[] = {REACH_LOST, REACH_HELD, REACH_UNKNOWN};
    double bytes[COUNT_OF(labels)] = {0};
    int64_t count = 0;
    for (size_t i = 0; i < leaks->counts[VERDICT_LEAK]; i++) {
        const struct finding *finding = &leaks->findings.items[i];
        count += finding_is_urgent(finding);
        bytes[finding->reach] += finding_is_urgent(finding) ? finding->growth.bytes : 0;
    }
    const char *parts = NULL;
    for (size_t i = 0; i < COUNT_OF(order); i++)
        if (bytes[order[i]])
            parts = add(parts, "%s%s %s", parts ? "and " : "", readable_size(bytes[order[i]]),
                        labels[order[i]]);
    return count ? intern_format("%s: %s.", readable_counted(count, "leak"), parts ?: "0 B") : NULL;
}

/* For a run that saw all that it should, and no leak that matters. */
static const char *of_all_clear(const struct series *series, const struct leaks *leaks)
{
    double dropped = 0;
    for (size_t i = 0; i < leaks->counts[VERDICT_LEAK]; i++)
        dropped += leaks->findings.items[i].is_minor ? 0 : leaks->findings.items[i].growth.bytes;
    const char *text = dropped ? "No leak found while it ran"
                       : leaks->counts[VERDICT_LEAK] || leaks->probable_bytes
                           ? "No leak of note found"
                           : "No leak found";
    const char *cause = sentence_of_cause(series, &leaks->account);
    size_t unsure = leaks->counts[VERDICT_UNSURE];
    if (series->missing_count)
        text = add(text, "in this process, but %s could not be profiled",
                   readable_counted(series->missing_count, "other"));
    else if (leaks->only_lost && !leaks->counts[VERDICT_LEAK])
        text = "Nothing is lost";
    else if (cause && !leaks->only_lost)
        text = intern_format("%s, but %s", text, cause);
    else if ((leaks->needs_samples || leaks->needs_time) && leaks->program != PROGRAM_JOB)
        text = intern_format("%s, but %s %s unsure", text, readable_counted(unsure, "site"),
                             unsure == 1 ? "is" : "are");
    text = intern_format("%s.", text);
    if (dropped)
        return add(text, "%s was dropped at exit.", readable_size(dropped));
    return leaks->growing_bytes
               ? add(text, "This job's heap grew by %s, most likely with its input.",
                     readable_size(leaks->growing_bytes))
               : text;
}

const char *sentence_headline(const struct series *series, const struct leaks *leaks)
{
    const struct account *account = &leaks->account;
    const char *found = of_leaks(leaks),
               *unseen = account->is_blind ? sentence_of_cause(series, account) : NULL;
    double probable = leaks->probable_bytes;
    for (size_t i = 0; i < leaks->findings.count && !leaks->findings.items[i].suppression; i++)
        probable -= leaks->findings.items[i].is_minor ? leaks->findings.items[i].probable_bytes : 0;
    if (found && probable)
        found = add(found, "%s is probably lost.", readable_size(probable));
    if (found && unseen)
        return account->unseen_bytes > leaks->urgent_bytes
                   ? intern_format("%s. Besides, %s", unseen, found)
                   : add(found, "Besides, %s.", unseen);
    if (found)
        return found;
    if (snapshot_lacks_blocks(&series->last) || unseen)
        return intern_format(
            "Cannot tell whether it leaks: %s.",
            snapshot_lacks_blocks(&series->last) ? sentence_of_missing(&series->last) : unseen);
    if (leaks->unplaced_bytes)
        return intern_format("%s is lost, but at no known site.",
                             readable_size(leaks->unplaced_bytes));
    if (probable || (leaks->only_lost && leaks->probable_bytes))
        return intern_format("No certain leak, but %s is probably lost.",
                             readable_size(leaks->probable_bytes));
    if (leaks->doubtful_bytes && leaks->program != PROGRAM_JOB &&
        leaks->account.cause <= CAUSE_TRACKED && (leaks->needs_samples || leaks->needs_time))
        return intern_format("No certain leak, but %s of growth may go on.",
                             readable_size(leaks->doubtful_bytes));
    if (leaks->only_lost && !series->last.scan.cause)
        return "Cannot tell what is lost: there was no scan.";
    /* A job's growth is no leak, so only a scan could have shown one. */
    if (leaks->program == PROGRAM_JOB && !series->last.scan.cause &&
        series_ending(series, NULL) >= ENDING_KILLED)
        return "Cannot tell whether it leaks: it died before any scan for lost blocks.";
    return of_all_clear(series, leaks);
}

const char *sentence_ending(const struct series *series)
{
    const char *signal;
    enum ending ending = series_ending(series, &signal);
    if (ending < ENDING_KILLED)
        return NULL;
    return intern_format("It %s%s after %s%s.",
                         !signal                    ? "was killed or crashed"
                         : ending == ENDING_CRASHED ? "crashed with "
                                                    : "was killed by ",
                         signal ?: "", readable_seconds(series->last.elapsed).text,
                         strstr(series->last.reason ?: "", "OOM") ? ", perhaps by the OOM killer"
                                                                  : "");
}

static const char *of_scan(const struct series *series, const struct leaks *leaks)
{
    const struct scan_summary *scan = &series->last.scan;
    const char *text = NULL;
    if (series->last.sampling.is_attached && scan->cause)
        text = "The profiler was attached to the running process, so older blocks are unknown.";
    else if (series->last.sampling.is_attached)
        return "The profiler was attached to the running process, so older blocks are unknown, and "
               "only growth could show a leak.";
    if (scan->cause)
        text = add(text, "A scan at %s found %s lost.",
                   scan->cause == intern("exit") ? "exit" : readable_seconds(scan->elapsed).text,
                   scan->lost_blocks ? readable_counted(scan->lost_blocks, "block")
                   : scan->probably_blocks || scan->withdrawn_bytes ? "nothing certainly"
                                                                    : "nothing");
    if (scan->probably_blocks)
        text =
            add(text, "%s %s probably lost.",
                readable_counted(scan->probably_blocks, scan->lost_blocks ? "more block" : "block"),
                scan->probably_blocks == 1 ? "is" : "are");
    if (scan->withdrawn_bytes)
        text = add(text, "It cannot judge %s, whose pointers are kept where a scan cannot see.",
                   readable_size(scan->withdrawn_bytes));
    if (series->unread_setting)
        text = add(text, "%s does not just return a constant, so it was not applied.",
                   series->unread_setting);
    if (leaks->unplaced_bytes)
        text = add(text, "No sample stands for %s of that.", readable_size(leaks->unplaced_bytes));
    double inherited = 0;
    for (size_t i = 0; i < series->sites.count; i++)
        inherited += series->sites.items[i].lost.inherited_bytes;
    if (inherited)
        text = add(text,
                   "That leaves out %s that was lost before the fork, which counts in process %d.",
                   readable_size(inherited), (int)series->last.parent);
    if (scan->skipped.reason)
        return add(text, "%s scan for lost blocks was skipped: %s.",
                   scan->cause ? "A later" : "The", scan->skipped.reason);
    return text ?: "There was no scan for lost blocks, so only growth could show a leak.";
}

static const char *add_thinning(const char *text, const struct snapshot *last)
{
    if (!last->thinned.snapshots)
        return text;
    text = add(text, "To stay within the disk limit of %s, the run was thinned by %s (%s).",
               readable_size(last->thinned.limit),
               readable_counted(last->thinned.snapshots, "snapshot"),
               readable_size(last->thinned.bytes));
    if (!last->thinned.processes)
        return text;
    return add(text, "Nothing is left of %s ended process%s.",
               readable_count((double)last->thinned.processes).text,
               last->thinned.processes == 1 ? "" : "es");
}

const char *sentence_coverage(const struct series *series, const struct leaks *leaks)
{
    static const char *const services[PROGRAM_KINDS] = {
        [PROGRAM_UNKNOWN] = "nothing shows that it is a job",
        [PROGRAM_STILL_RUNS] = "it had not ended",
        [PROGRAM_WAS_STOPPED] = "it did not come to its own end",
        [PROGRAM_LISTENS] = "it listened on a socket",
        [PROGRAM_MARKS_PROGRESS] = "it marks progress",
        [PROGRAM_WAITS] = "it waited for its work"};
    const char *text = add_thinning(of_scan(series, leaks), &series->last);
    if (snapshot_lacks_blocks(&series->last)) {
        const char *missing = sentence_of_missing(&series->last);
        return add(text, "%c%s, so a leak of any size may be missing%s.", toupper(*missing),
                   missing + 1,
                   series->last.drops.hooks ? ", and freed blocks may pass for one" : "");
    }
    if (series->last.drops.frees)
        text = add(text, "%s could not be recorded, and may pass for growth.",
                   readable_counted(series->last.drops.frees, "free"));
    if (leaks->only_lost)
        return text;
    if (!isnan(leaks->smallest_seen) && leaks->program != PROGRAM_JOB)
        text = add(text, "Growth of less than %s at one line could have been missed.",
                   readable_size(leaks->smallest_seen));
    if (leaks->counts[VERDICT_GROWING])
        return add(text, "\nIt counts as a job, since it was brief, or worked without waiting and "
                         "was not stopped from outside.");
    for (size_t i = 0; i < leaks->counts[VERDICT_LEAK] && services[leaks->program]; i++)
        if (leaks->findings.items[i].basis > BASIS_UNJOINED)
            return add(text, "\nIt counts as a service, whose heap should level off, since %s.",
                       services[leaks->program]);
    return text;
}

/* To 1, 2 or 5 times a power of ten, so that it reads as a setting. */
static double round_down(double value)
{
    double unit = pow(10, floor(log10(value)));
    return value >= 5 * unit ? 5 * unit : value >= 2 * unit ? 2 * unit : unit;
}

static const char *finer_sampling(const struct series *series)
{
    int64_t interval = series_last_point(series)->interval / FINER;
    return intern_format("HEAP_PROFILE_SAMPLE_INTERVAL=%lld", (long long)(interval ?: 1));
}

const char *sentence_advice(const struct series *series, const struct leaks *leaks)
{
    const char *text = NULL;
    size_t count = series->points.count;
    if (series->last.drops.cause == intern("disk"))
        return "The file system of the live profiles was full. Make room there, or choose another "
               "with --live-dir.";
    if (series->last.drops.cause == intern("fork"))
        return "It ended before it had published the sites that it inherited. Its parent has them.";
    if (series->last.drops.samples)
        return "The profiler ran short of memory. Give the process more, or sample less finely.";
    if (series->last.drops.hooks)
        return "The profiler could not change the program's symbol tables. Allow it mprotect.";
    if (series->last.sampling.unhooked)
        return "heapsamp inspect can count its blocks. To see their stacks, link the allocator "
               "dynamically, or keep its symbols and keep it out of link-time optimization.";
    if (leaks->unplaced_bytes > leaks->leaked_bytes)
        return add(text, "To see where, sample more finely: %s", finer_sampling(series));
    if (leaks->only_lost || leaks->program == PROGRAM_JOB)
        return NULL;
    if (leaks->needs_samples)
        text = add(text, "Some sites have too few samples. Run longer, or sample more finely: %s",
                   finer_sampling(series));
    const char *more = NULL;
    if (count < FEW_SNAPSHOTS && series->clock != SERIES_RECORDED)
        more = "These profiles hold no ages, so give five or more from one process.";
    else if (leaks->needs_time && series->last.sampling.is_attached)
        more =
            "Stay attached for longer: a cache levels off once it has replaced its older blocks.";
    else if (count < FEW_SNAPSHOTS && (leaks->needs_time || count == 1))
        more = add(
            NULL, "%s For a firmer answer, take about %d snapshots: HEAP_PROFILE_TIME_INTERVAL=%g",
            count == 1 ? "One snapshot shows only the ages of blocks." : "There are few snapshots.",
            ENOUGH_SNAPSHOTS, round_down(fmax(0.001, series->last.elapsed / ENOUGH_SNAPSHOTS)));
    else if (leaks->needs_time)
        more = "A longer run would settle the unsure sites.";
    return text && more ? intern_format("%s\n%s", text, more) : text ?: more;
}

const char *sentence_of_gate(const struct series *series, const struct leaks *leaks,
                             struct gate gate, double limit)
{
    const char *start =
        intern_format("cannot tell whether more than %s leaked:", readable_size(limit));
    const char *accept = "; --allow-blind accepts that";
    switch (gate.outcome) {
    case GATE_ABOVE:
        return add(NULL, "%s %s, which is above the limit of %s", readable_size(gate.bytes),
                   leaks->growing_bytes ? "grew or leaked" : "leaked", readable_size(limit));
    case GATE_DROPS:
        return add(start, "%s%s", sentence_of_missing(&series->last),
                   series->last.drops.samples ? "" : accept);
    case GATE_UNSEEN:
        return add(start, "%s of growth is unseen%s", readable_size(gate.bytes), accept);
    case GATE_CRASHED:
        return add(start, "it crashed, so there was no scan at exit");
    case GATE_NO_SCAN:
        return add(start, "%s",
                   series->last.scan.skipped.reason
                       ? add("the scan for lost blocks was skipped:", "%s%s",
                             series->last.scan.skipped.reason, accept)
                   : series_ending(series, NULL) >= ENDING_KILLED
                       ? "it died before any scan for lost blocks"
                       : "there was no scan for lost blocks; use heapsamp run, or set "
                         "HEAP_PROFILE_REACH=1");
    case GATE_NO_TREND:
        return add(start, "one profile without ages cannot show growth");
    case GATE_DOUBTFUL:
        if (gate.bytes - leaks->probable_bytes <= limit)
            return add(start, "%s is probably lost", readable_size(leaks->probable_bytes));
        if (leaks->needs_time && !leaks->needs_samples && !leaks->unplaced_bytes)
            return add(start, "about %s may have; a longer run would tell",
                       readable_size(gate.bytes));
        return add(start, "about %s may have, on too few samples to be sure; try %s",
                   readable_size(gate.bytes), finer_sampling(series));
    case GATE_IN_NOISE:
        return add(start, "%s did (%s to %s), so the limit lies within the sampling noise; try %s",
                   readable_size(gate.bytes), readable_size(gate.interval.low),
                   readable_size(gate.interval.high), finer_sampling(series));
    case GATE_TOO_COARSE:
        return add(start, "sampling could have missed %s; raise the limit, or try %s",
                   readable_size(gate.bytes), finer_sampling(series));
    default:
        return NULL;
    }
}
