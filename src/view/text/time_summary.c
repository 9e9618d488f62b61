#include "view/text/time_summary.h"

#include <math.h>

#include "profile/profiler_frames.h"
#include "util/intern.h"
#include "util/map.h"
#include "util/readable.h"
#include "util/terminal.h"
#include "util/text.h"

enum { CPU_ROWS = 8, THREADS_SHOWN = 6, ROWS_PER_THREAD = 4, FIGURE_COLUMNS = 20 };

/* Smaller rows are noise. */
static const double LEAST_SHARE = 0.005;

/* Time by an interned name. An item may have a tally of its own. */
struct tally {
    VECTOR(struct item) items;
    struct map item_of_name; /* Plus 1. */
    double total;
};

struct item {
    const char *name, *file;
    struct tally parts;
};

struct summary {
    const struct time_tables *tables;
    const struct origin_rules *origins;
    struct terminal terminal;
    /* Each thread's functions, and each function's companions: see add_stack. */
    struct tally threads, functions;
};

/* Returns the item's own tally, to which the caller adds the same time. */
static struct tally *tally_add(struct tally *tally, const char *name, const char *file, double time)
{
    uint64_t *known = map_at(&tally->item_of_name, (uintptr_t)name ^ map_hash((uintptr_t)file));
    if (!*known) {
        vector_push(&tally->items, {name, .file = file});
        *known = tally->items.count;
    }
    tally->total += time;
    return &tally->items.items[*known - 1].parts;
}

static int by_time(const void *left, const void *right)
{
    return COMPARE(((const struct item *)right)->parts.total,
                   ((const struct item *)left)->parts.total);
}

/* NOLINTBEGIN(misc-no-recursion): tallies nest three deep */
static void tally_sort(struct tally *tally)
{
    vector_sort(&tally->items, by_time);
    for (size_t i = 0; i < tally->items.count; i++)
        tally_sort(&tally->items.items[i].parts);
}

static void tally_free(struct tally *tally)
{
    for (size_t i = 0; i < tally->items.count; i++)
        tally_free(&tally->items.items[i].parts);
    vector_free(&tally->items);
    map_free(&tally->item_of_name);
}
/* NOLINTEND(misc-no-recursion) */

static const struct frame *own_frame(const struct summary *summary, const struct frame_list *frames)
{
    const struct frame *best = frames->items;
    enum origin highest = ORIGIN_RUNTIME;
    for (size_t i = 0; i < frames->count; i++) {
        enum origin origin = origin_of(&frames->items[i], NULL, summary->origins);
        if (origin > highest && !profiler_frames_contain(&frames->items[i])) {
            highest = origin;
            best = &frames->items[i];
        }
    }
    return best;
}

/* Code without names is grouped by module, or each address would be a row. */
static const char *name_of(const struct frame *frame)
{
    if (!frame->unresolved)
        return frame->function;
    return intern(frame->module ? text_basename(frame->module) : "[generated code]");
}

/* The function by which the stack enters the leaf's module. The leaf itself is often the same for
 * every wait: since 2.41, glibc makes all its blocking calls from one place. */
static const struct frame *called_frame(const struct frame_list *frames, const struct frame *own)
{
    const struct frame *called = frames->items;
    while (called + 1 < own && called[1].module == called->module)
        called++;
    return called;
}

/* A row names a main function and a companion. For CPU time they are the leaf and the user's own
 * function above it. For wall-clock time they are that function and the call that it waits in. */
static void add_stack(struct summary *summary, enum time_kind kind, const struct sample *sample,
                      const struct frame_list *frames, double time)
{
    const struct frame unknown = {.function = intern("[unknown]")};
    const struct frame *leaf = frames->count ? frames->items : &unknown;
    const struct frame *own = frames->count ? own_frame(summary, frames) : leaf;
    const struct frame *main = kind == TIME_CPU ? leaf : own;
    const struct frame *companion =
        kind == TIME_CPU || own == leaf ? own : called_frame(frames, own);
    struct tally *of_thread = tally_add(&summary->threads, sample->thread, NULL, time);
    if (kind == TIME_CPU)
        of_thread->total += time;
    struct tally *companions = tally_add(kind == TIME_CPU ? &summary->functions : of_thread,
                                         name_of(main), main->file, time);
    tally_add(companions, name_of(companion), NULL, time)->total += time;
}

static void print_functions(const struct summary *summary, const struct tally *functions,
                            size_t most, const char *relation)
{
    const struct terminal *terminal = &summary->terminal;
    for (size_t i = 0; i < functions->items.count && i < most; i++) {
        const struct item *item = &functions->items.items[i], *companion = item->parts.items.items;
        double share = item->parts.total / functions->total;
        if (share < LEAST_SHARE)
            break;
        const char *detail = item->file ? intern_format("  %s", text_basename(item->file)) : "";
        if (companion->name != item->name)
            detail =
                intern_format("%s  %s%s %s", detail,
                              companion->parts.total < item->parts.total * 0.9 ? "most often " : "",
                              relation, companion->name);
        size_t room =
            terminal->columns > FIGURE_COLUMNS ? terminal->columns - FIGURE_COLUMNS : SIZE_MAX;
        const char *name = text_fit(item->name, room);
        fprintf(terminal->stream, "  %s%5.1f%%%s %9s  %s%s%s%s\n", terminal->bold, 100 * share,
                terminal->reset, readable_value(item->parts.total, "nanoseconds").text, name,
                terminal->dim,
                text_width(detail) <= room - text_width(name) ? text_printable(detail) : "",
                terminal->reset);
    }
}

static const char *thread_title(const struct summary *summary, const struct item *thread)
{
    size_t count = time_tables_label(summary->tables, thread->name).threads;
    const char *name = text_printable(thread->name);
    return count > 1 ? intern_format("%s (%s threads)", name, readable_count((double)count).text)
                     : name;
}

static void print_cpu(const struct summary *summary)
{
    FILE *stream = summary->terminal.stream;
    const struct tally *threads = &summary->threads;
    print_functions(summary, &summary->functions, CPU_ROWS, "from");
    for (size_t i = 0; threads->items.count > 1 && i < threads->items.count; i++) {
        const struct item *thread = &threads->items.items[i];
        double share = thread->parts.total / threads->total;
        if (i == THREADS_SHOWN || (i && share < LEAST_SHARE))
            break;
        fprintf(stream, "%s%s %.0f%%", i ? ", " : "By thread: ", thread_title(summary, thread),
                100 * share);
    }
    if (threads->items.count > 1)
        fputc('\n', stream);
}

/* Threads that share a label are divided among its functions by their time. */
static void count_idle(struct tally *idle, const struct tally *functions, size_t threads)
{
    for (size_t i = 0; i < functions->items.count; i++) {
        const struct item *item = &functions->items.items[i];
        double count = round((double)threads * item->parts.total / functions->total);
        if (count > 0)
            tally_add(idle, item->name, NULL, count)->total += count;
    }
}

/* Each thread apart, with shares of its own time. Idle ones take one line, unless all are. */
static void print_wall(const struct summary *summary)
{
    const struct terminal *terminal = &summary->terminal;
    const struct item *first = summary->threads.items.items,
                      *end = first + summary->threads.items.count;
    bool are_all_idle = true;
    for (const struct item *thread = first; thread < end; thread++)
        are_all_idle &= time_tables_label(summary->tables, thread->name).is_idle;
    struct tally idle = {0};
    size_t shown = 0, hidden = 0;
    for (const struct item *thread = first; thread < end; thread++) {
        struct time_label label = time_tables_label(summary->tables, thread->name);
        if (label.is_idle && !are_all_idle) {
            count_idle(&idle, &thread->parts, label.threads);
        } else if (shown++ < THREADS_SHOWN) {
            fprintf(terminal->stream, "%s, %s\n", thread_title(summary, thread),
                    readable_value(thread->parts.total, "nanoseconds").text);
            print_functions(summary, &thread->parts, ROWS_PER_THREAD, "in");
        } else {
            hidden += label.threads;
        }
    }
    if (hidden)
        fprintf(terminal->stream, "And %zu more thread%s.\n", hidden, hidden == 1 ? "" : "s");
    tally_sort(&idle);
    for (size_t i = 0; i < idle.items.count && i < ROWS_PER_THREAD; i++)
        fprintf(terminal->stream, "%s%.0f in %s",
                i ? ", " : "Idle threads: ", idle.items.items[i].parts.total,
                text_printable(idle.items.items[i].name));
    if (idle.items.count)
        fputs(idle.items.count > ROWS_PER_THREAD ? ", and more\n" : "\n", terminal->stream);
    tally_free(&idle);
}

void time_summary_print(struct time_tables *tables, enum time_kind kind,
                        const struct origin_rules *origins)
{
    const struct profile *profile = time_tables_profile(tables, kind);
    struct summary summary = {tables, origins, .terminal = terminal_of(stderr)};
    struct frame_list frames = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        frames.count = 0;
        profile_sample_frames(profile, sample, &frames);
        add_stack(&summary, kind, sample, &frames, (double)sample->values[1]);
    }
    vector_free(&frames);
    tally_sort(&summary.threads);
    tally_sort(&summary.functions);

    const struct terminal *terminal = &summary.terminal;
    struct readable duration = readable_seconds(profile->duration);
    if (kind == TIME_CPU)
        fprintf(stderr, "\n%sCPU time: %s in %s%s\n", terminal->bold,
                readable_value(summary.threads.total, "nanoseconds").text, duration.text,
                terminal->reset);
    else
        fprintf(stderr, "\n%sWall-clock time: %s%s\n", terminal->bold, duration.text,
                terminal->reset);
    (kind == TIME_CPU ? print_cpu : print_wall)(&summary);
    fprintf(stderr, "%sMore: heapsamp top %s%s\n", terminal->dim, text_shell_word(profile->source),
            terminal->reset);
    tally_free(&summary.threads);
    tally_free(&summary.functions);
}
