#include "view/finding_sentences.h"

#include <math.h>

#include "profile/runtimes/runtimes.h"
#include "util/intern.h"
#include "util/readable.h"
#include "util/text.h"

#define LEAST_IDLE_SHARE 0.02

static const char *moment(const struct series *series, double time)
{
    return series->clock == SERIES_ORDER ? intern_format("snapshot %.0f", time + 1)
                                         : intern(readable_seconds(time).text);
}

static const char *of_lost(const struct series *series, const struct finding *finding)
{
    const char *what = intern_format("%s in %s", readable_size(finding->lost_bytes),
                                     readable_counted(finding->lost_objects, "block"));
    if (finding->is_dropped_at_exit)
        return intern_format(
            "Dropped at exit: %s that the program still held at %s, and did not free as it ended.",
            what, moment(series, series->earlier_scan_elapsed));
    const char *when = series->last.scan.cause == intern("exit")
                           ? "exit"
                           : moment(series, series->last.scan.elapsed);
    enum shape shape = finding->growth.shape;
    /* A curve of few samples also looks level when no later loss was sampled. */
    const bool has_stopped =
        shape == SHAPE_LEVELLED &&
        finding->lost_bytes >= growth_least_seen((double)series_last_point(series)->interval);
    const char *rest = finding->pooled_bytes
                           ? intern_format(" A library still holds %s that was made with it.",
                                           readable_size(finding->pooled_bytes))
                           : "";
    return intern_format("Lost: nothing pointed to %s at %s%s.%s", what, when,
                         shape == SHAPE_GROWING ? ", and it kept growing"
                         : has_stopped          ? intern_format(", nearly all from before %s",
                                                                moment(series, finding->growth.settled))
                                                : "",
                         rest);
}

static const char *of_growing(const struct series *series, const struct finding *finding)
{
    const struct growth *growth = &finding->growth;
    const char *frees =
        finding->frees || finding->is_torn_down || !series->has_allocated ? "" : ", and frees none";
    if (finding->basis == BASIS_AGES && growth->is_late)
        return intern_format("Has kept blocks from %s on, at an even pace.",
                             moment(series, growth->since));
    if (finding->basis == BASIS_AGES)
        return intern_format("Holds blocks of every age, up to %s%s.",
                             moment(series, series->points.items[finding->point].elapsed), frees);
    /* A last snapshot that closely follows another shows no idleness. */
    bool went_idle = series->points.items[growth->last].elapsed <
                     (1 - LEAST_IDLE_SHARE) * series->points.items[finding->point].elapsed;
    bool has_every_age = finding->usual_age > series->points.items[finding->point].elapsed / 2;
    return intern_format(
        "Kept growing %s%s%s%s%s%s.",
        growth->is_late ? intern_format("from %s on", moment(series, growth->since))
                        : intern_format("through %zu snapshots", growth->last + 1),
        growth->follows_load ? ", and as much for each unit of work after the load fell"
        : went_idle          ? " until the program went idle"
                             : "",
        finding->is_resized  ? ", by reallocating larger blocks"
        : growth->has_pauses ? ", in bursts"
        : growth->is_slowing ? ", ever more slowly but towards no limit"
                             : "",
        has_every_age && !finding->is_resized
            ? intern_format(", %sholds blocks of every age", *frees ? "" : "and ")
            : "",
        frees, finding->is_torn_down ? "; only the exit freed it" : "");
}

static const char *of_shape(const struct series *series, const struct finding *finding)
{
    const struct growth *growth = &finding->growth;
    switch (growth->shape) {
    case SHAPE_GROWING:
        return of_growing(series, finding);
    case SHAPE_NOISY:
        return intern_format("Grew by about %s, but on too few samples to tell.",
                             readable_size(growth->bytes));
    case SHAPE_BRIEF:
        return growth->is_late
                   ? intern_format("Grew by %s after %s: too late in the run to tell.",
                                   readable_size(growth->bytes), moment(series, growth->since))
                   : intern_format("Grew by %s, but in too few steps to tell.",
                                   readable_size(growth->bytes));
    case SHAPE_IDLE:
        return intern_format("Grew by %s for as long as the program was busy, until %s, and %s.",
                             readable_size(growth->bytes),
                             moment(series, series->points.items[growth->last].elapsed),
                             growth->follows_load ? "still grows with the load"
                                                  : "may go on when it is busy again");
    case SHAPE_CAPPED:
        return intern_format("Grew to %s by %s, and now frees its oldest blocks for new ones.",
                             readable_size(finding->live_bytes), moment(series, growth->settled));
    case SHAPE_SLOWING:
        return "Still grows, but ever more slowly: it may be a cache.";
    case SHAPE_FADING:
        return intern_format("Grew to %s ever more slowly, and is levelling off.",
                             readable_size(finding->live_bytes));
    case SHAPE_LEVELLED:
        return intern_format("Grew to %s by %s, and has stayed there.",
                             readable_size(finding->live_bytes), moment(series, growth->settled));
    default:
        return intern_format("Stays near %s.", readable_size(finding->live_bytes));
    }
}

static const char *of_basis(const struct series *series, const struct finding *finding)
{
    switch (finding->basis) {
    case BASIS_LOST:
        return of_lost(series, finding);
    case BASIS_PROBABLY_LOST:
        return intern_format("Probably lost: no memory pointed to %s, but the registers of a "
                             "running thread may have.",
                             readable_size(finding->probable_bytes));
    case BASIS_UNJOINED:
        return intern_format(
            "%s threads ended and were neither joined nor detached, so their stacks stay.",
            readable_count(finding->live_objects).text);
    case BASIS_ONLY_RECENT:
        return intern("Holds mostly recent blocks: a cache, a backlog, or a late leak.");
    case BASIS_DOUBLING:
        return intern("Was recently reallocated larger, and may keep growing.");
    case BASIS_UNSEEN_END:
        return intern_format("Grew until %s, but no snapshot shows the rest of the run.",
                             moment(series, series->points.items[finding->point].elapsed));
    case BASIS_FREED_AT_EXIT:
        return intern_format(
            "Held %s at the peak, just before the exit freed it; it may have grown all along.",
            readable_size(finding->peak_bytes));
    case BASIS_NO_AGES:
        return intern("One profile without ages cannot show growth.");
    case BASIS_DROPS:
        return intern_format("Grew to %s; what came later may be in the samples that were dropped.",
                             readable_size(finding->live_bytes));
    case BASIS_REPLACES_OLDER:
        return intern_format("Grew by %s, but the process is not seen to grow as much: it may be "
                             "replacing blocks from before the attach.",
                             readable_size(finding->growth.bytes));
    case BASIS_WAVE:
        return intern(
            "Grew, but has fallen before and holds no old blocks: it may await a collector.");
    case BASIS_GARBAGE:
        return intern_format(
            "Grew by %s in a runtime with a collector, which so little garbage need not set off.",
            readable_size(finding->growth.bytes));
    case BASIS_FILLS_ARRAY:
        return intern_format("Kept growing, but each block has a slot in an array, which has at "
                             "most %s: it may be a cache that is still filling.",
                             readable_count((double)finding->holder->size / sizeof(void *)).text);
    case BASIS_EMPTIES:
        return intern_format("Fills and empties: it held up to %s, and gave it back.",
                             readable_size(fmax(finding->top_bytes, finding->peak_bytes)));
    case BASIS_SLIGHT:
        return intern_format(
            "Grew by %s, a trifle of the heap: installed code may still be warming up.",
            readable_size(finding->growth.bytes));
    case BASIS_REUSED:
        return intern_format("Grew, but the heap did not: %s may be reusing other lines' objects.",
                             series->last.scripts->name);
    case BASIS_SHORTENED:
        return intern(
            "Its stacks were shortened, and it may only replace the blocks of whole ones.");
    case BASIS_SPIKE:
        return intern_format("Held %s at the heap's peak, which no snapshot saw.",
                             readable_size(finding->peak_bytes));
    case BASIS_SHORT_LIVED:
        return intern_format(
            "Allocated %s in %s blocks, and freed %.0f%% within 1 ms.",
            readable_size(finding->allocated_bytes),
            readable_count(finding->allocated_objects).text,
            fmin(100, 100 * finding->short_lived_objects / fmax(1, finding->allocated_objects)));
    case BASIS_NOT_KEPT:
        return intern_format("Allocated %s and kept %s.", readable_size(finding->allocated_bytes),
                             finding->live_bytes ? "next to nothing" : "none of it");
    case BASIS_START_UP:
        return intern(series->sites.items[*finding->sites.items].is_import
                          ? "Allocated by the import of a module, which happens once."
                          : "Allocated at the start, and has not grown since.");
    case BASIS_TURNOVER:
        return intern_format("Replaces its blocks: most are younger than %s.",
                             readable_seconds(finding->usual_age).text);
    default:
        return intern(of_shape(series, finding));
    }
}

/* The shim closes a runtime's free lists where it scans, or records every block. */
static const char *of_reuse(const struct series *series, const struct finding *finding)
{
    const struct snapshot *last = &series->last;
    const uint32_t site = *finding->sites.items;
    if (!last->scripts || last->sampling.exact || last->scan.cause || !finding_rises(finding) ||
        finding->basis == BASIS_REUSED ||
        series_blamed_frame(series, site)->language == LANGUAGE_NATIVE ||
        series->sites.items[site].smallest > last->scripts->largest_reused_object)
        return "";
    return intern_format(" If it keeps nothing, %s is reusing its objects for another line, which "
                         "'heapsamp run --reach' names.",
                         last->scripts->name);
}

static const char *of_tasks(const struct finding *finding)
{
    return finding->task_makers > 1
               ? intern_format(
                     " It belongs to pending tasks, and its stack does not show which of the %zu "
                     "growing lines that make tasks made them.",
                     finding->task_makers)
               : "";
}

const char *sentence_of_finding(const struct series *series, const struct finding *finding)
{
    return intern_format(
        "%s%s%s%s", of_basis(series, finding), of_tasks(finding), of_reuse(series, finding),
        finding->hides_pointers ? " Blocks that seemed lost were later used, so it keeps pointers "
                                  "where a scan cannot see, and is judged by its growth alone."
                                : "");
}

static const char *of_root(const struct holder *holder)
{
    const char *name = holder->name;
    switch (holder->kind) {
    case ROOT_GLOBAL:
        return name ? intern_format("the global %s", name) : "a global without a name";
    case ROOT_THREAD_LOCAL:
        /* Outside the program's own variables, the name is the thread's. */
        return name && holder->module != NO_MODULE ? intern_format("the thread-local %s", name)
                                                   : "a library's thread-local variable";
    case ROOT_STACK:
        return name ? intern_format("the stack of the thread %s", name) : "a thread's stack";
    default:
        return name ? intern_format("a mapping of %s", text_basename(name))
                    : "an anonymous mapping";
    }
}

/* The way from the interpreter's roots tells a script's author nothing; the line that fills the
 * container does. NULL if that is not known. */
static const char *of_script_container(const struct series *series, const struct holder *holder)
{
    const struct chain_link *link = finding_container(holder);
    if (!link || !link->site || link == &holder->chain[holder->link_count - 1])
        return NULL;
    const struct frame *frame = series_blamed_frame(series, link->site - 1);
    if (frame->language == LANGUAGE_NATIVE || !frame->file)
        return NULL;
    return intern_format("a container of %s that %s fills at %s:%u", readable_size(link->size),
                         frame->function, text_basename(frame->file), frame->line);
}

static const char *of_chain(const struct series *series, const struct holder *holder)
{
    enum { MOST_LINKS = 4, NAME_COLUMNS = 32 };
    const char *text = of_script_container(series, holder);
    if (text)
        return text;
    text = intern(of_root(holder));
    for (size_t i = 0; i < holder->link_count; i++) {
        const struct chain_link *link = &holder->chain[i];
        bool is_last = i + 1 == holder->link_count;
        if (i >= MOST_LINKS && !is_last)
            continue;
        if (!link->count || (i + 1 == MOST_LINKS && i + 2 < holder->link_count)) {
            text = intern_format("%s > ...", text);
            continue;
        }
        text = intern_format(
            "%s > %s%s", text,
            link->count > 1 ? intern_format("%s x ", readable_count((double)link->count).text) : "",
            readable_size(link->size));
        if (link->site && !is_last)
            text = intern_format(
                "%s (%s)", text,
                text_fit(series_blamed_frame(series, link->site - 1)->function, NAME_COLUMNS));
    }
    return text;
}

/* "a local of main" and "server->orders" make "the local server->orders of main". */
static const char *of_path(const struct holder_path *path)
{
    if (!path->place || !text_starts_with(path->place, "a "))
        return path->kind == ROOT_MAPPING ? "memory that the program has mapped"
                                          : of_root(&(struct holder){.kind = path->kind});
    const char *noun = path->place + strlen("a "), *owner = strstr(noun, " of ") ?: strchr(noun, 0);
    return text_printable(
        intern_format("the %.*s %s%s", (int)(owner - noun), noun, path->text, owner));
}

/* A chain of sizes is for when the path has no more to say than its root. */
const char *sentence_of_holder(const struct series *series, const struct finding *finding)
{
    const struct holder *holder = finding->holder;
    const struct holder_path *path = finding_path(series, finding);
    const bool is_root =
        path && path->kind == holder->kind && (!path->place || path->text == holder->name);
    return !path || is_root || of_script_container(series, holder) ? of_chain(series, holder)
                                                                   : of_path(path);
}

const char *sentence_of_blocks(const struct series *series, const struct finding *finding)
{
    const struct block_type type = finding_type(series, finding);
    const struct holder_path *path = finding_path(series, finding);
    const char *text = "";
    if (type.name)
        text = intern_format(" Type: %s%s.", text_printable(type.name),
                             type.is_guess ? " (a guess)" : "");
    if (finding->holder)
        text = intern_format("%s Held by %s.", text, sentence_of_holder(series, finding));
    if (finding->holder && path && path->place && of_script_container(series, finding->holder))
        text = intern_format("%s That is in %s.", text, of_path(path));
    return *text ? text + 1 : NULL;
}
