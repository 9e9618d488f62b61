#include "watch/watch_text.h"

#include <inttypes.h>

#include "common/system_library.h"
#include "util/intern.h"
#include "util/readable.h"
#include "util/text.h"
#include "view/text/call_path.h"

/* With fewer columns than NARROW, only one figure is shown. WIDEST keeps a line within its buffer.
 */
enum { NARROW = 60, WIDEST = 240, MOST_THREADS_NAMED = 8 };

static PRINTF_LIKE(2) void add(struct watch_line *line, const char *format, ...)
{
    size_t used = strlen(line->text);
    va_list arguments;
    va_start(arguments, format);
    /* A piece is added whole or not at all, so that no character is cut in two. */
    if ((size_t)vsnprintf(line->text + used, sizeof(line->text) - used, format, arguments) >=
        sizeof(line->text) - used)
        line->text[used] = '\0';
    va_end(arguments);
}

static size_t room_in(const struct watch_line *line, size_t columns)
{
    size_t used = text_width(line->text), limit = columns && columns < WIDEST ? columns : WIDEST;
    return limit > used ? limit - used : 0;
}

/* Adds the two if they fit, and returns whether they did. */
static bool offer(struct watch_line *line, size_t columns, const char *before, const char *text)
{
    text = text_printable(text);
    bool fits = strlen(before) + text_width(text) <= room_in(line, columns);
    if (fits)
        add(line, "%s%s", before, text);
    return fits;
}

/* The frame as the other commands print it, shortened towards `room` columns. */
static const char *frame_text(struct frame frame, size_t room)
{
    char *text = NULL;
    size_t size = 0;
    struct terminal plain = {open_memstream(&text, &size), room ?: 1, "", "", "", "", "", "", ""};
    if (!plain.stream)
        memory_exhausted();
    call_path_print(&plain, &(struct call_path){.frames = &frame, .count = 1}, 0, 0, 1);
    fclose(plain.stream);
    const char *kept = intern_bytes(text, strcspn(text, "\n"));
    free(text);
    return kept;
}

static const char *name_of(const struct frame *frame)
{
    return frame_text((struct frame){.function = frame->function}, WIDEST);
}

static void add_frame(struct watch_line *line, size_t columns, const struct watch_state *state,
                      struct frame frame)
{
    if (state->is_trace && frame.line)
        frame.function = intern_format("%s+%" PRIu32, frame.function, frame.line);
    size_t room = room_in(line, columns);
    if (!offer(line, columns, "", frame_text(frame, room)))
        add(line, "%s", text_fit(name_of(&frame), room));
}

static struct readable per_second(struct readable amount)
{
    struct readable result;
    snprintf(result.text, sizeof(result.text), "%.40s/s", amount.text);
    return result;
}

static struct readable figure(const struct activity_row *row, enum activity_measure measure)
{
    double value = row->values[measure];
    if (measure == ACTIVITY_LIVE)
        return readable_bytes(value);
    return per_second(measure == ACTIVITY_GROWTH ? readable_change(value, "bytes")
                                                 : readable_bytes(value));
}

static struct watch_line trace_summary(const struct watch_state *state, size_t index)
{
    struct watch_line line = {""};
    double samples = 0, threads = 0;
    for (size_t i = 0; i < state->groups.count; i++) {
        samples += state->groups.items[i].total;
        threads += state->groups.items[i].threads.count;
    }
    if (index == 0)
        add(&line, "Stack samples, %s in", readable_seconds(state->activity.elapsed).text);
    if (index == 1)
        add(&line, "%s of %s in the last %s", readable_counted(samples, "sample"),
            readable_counted(threads, "thread"), readable_seconds(state->group_span).text);
    return line;
}

struct watch_line watch_text_summary(const struct watch_state *state, size_t index, size_t columns)
{
    if (state->is_trace)
        return trace_summary(state, index);
    const struct activity *activity = &state->activity;
    struct watch_line line = {""};
    if (index == 0) {
        add(&line, "pid %" PRId64, state->pid);
        if (state->process_count > 1)
            add(&line, " and %zu more", state->process_count - 1);
        add(&line, "  %s  ", readable_seconds(activity->elapsed).text);
        add(&line, "%s", text_fit(state->command ?: "", room_in(&line, columns)));
    } else if (index == 1) {
        add(&line, "live %s", figure(&activity->total, ACTIVITY_LIVE).text);
        offer(&line, columns, "  growth ", figure(&activity->total, ACTIVITY_GROWTH).text);
        offer(&line, columns, "  allocating ", figure(&activity->total, ACTIVITY_RATE).text);
        if (state->rss)
            offer(&line, columns, "  RSS ", readable_bytes(state->rss).text);
    } else {
        add(&line, "%s %s", state->process_count > 1 ? "sum of peaks" : "peak",
            readable_bytes(state->peak).text);
        offer(
            &line, columns, "  rates over ",
            readable_seconds(state->page == WATCH_SITES ? activity->span : state->group_span).text);
        if (state->interval)
            offer(&line, columns, "  estimated from a sample every ",
                  readable_bytes(state->interval).text);
        else
            offer(&line, columns, "  ", "exact");
    }
    return line;
}

static bool is_narrow(size_t columns)
{
    return columns && columns < NARROW;
}

static void add_site_cells(struct watch_line *line, const struct watch_state *state,
                           const struct activity_row *row, size_t columns)
{
    static const char *const titles[] = {"LIVE", "GROWTH", "ALLOCATING"};
    static const int widths[] = {9, 12, 12};
    for (enum activity_measure measure = 0; measure < ACTIVITY_MEASURES; measure++) {
        if (is_narrow(columns) && measure != state->order)
            continue;
        if (row)
            add(line, "%*s ", widths[measure], figure(row, measure).text);
        else
            add(line, "%*s%c", widths[measure], titles[measure],
                measure == state->order ? '*' : ' ');
    }
    add(line, " ");
}

static void add_group_cells(struct watch_line *line, const struct watch_state *state,
                            const struct hot_group *group, size_t columns)
{
    struct readable threads = {"THREADS"}, weight = {"ALLOCATING"}, share = {"SHARE"};
    if (group) {
        threads = readable_count(group->threads.count);
        weight = state->is_trace
                     ? readable_count(group->weight)
                     : per_second(readable_bytes(
                           state->group_span > 0 ? group->weight / state->group_span : 0));
        snprintf(share.text, sizeof(share.text), "%.0f%%",
                 group->total > 0 ? 100 * group->weight / group->total : 0);
    } else if (state->is_trace) {
        weight = (struct readable){"SAMPLES"};
    }
    add(line, "%7s %12s ", threads.text, weight.text);
    if (!is_narrow(columns))
        add(line, "%6s ", share.text);
    add(line, " ");
}

struct watch_line watch_text_heading(const struct watch_state *state, size_t columns)
{
    struct watch_line line = {""};
    if (state->page == WATCH_SITES)
        add_site_cells(&line, state, NULL, columns);
    else
        add_group_cells(&line, state, NULL, columns);
    add(&line, "%s", state->page == WATCH_SITES ? "SITE" : "HOT FRAME");
    return line;
}

size_t watch_text_row_count(const struct watch_state *state)
{
    return state->page == WATCH_SITES ? state->activity.rows.count : state->groups.count;
}

uint32_t watch_text_path(const struct watch_state *state, size_t row)
{
    return state->page == WATCH_SITES ? state->activity.rows.items[row].path
                                      : state->groups.items[row].path;
}

size_t watch_text_frames(const struct watch_state *state, uint32_t path, struct frame_list *frames)
{
    frames->count = 0;
    if (path != HOT_NO_PATH)
        paths_frames(&state->activity.paths, path, frames);
    return frames->count && !state->is_trace
               ? blame_frame(state->blame, frames->items, frames->count)
               : 0;
}

struct watch_line watch_text_row(const struct watch_state *state, size_t row, size_t columns)
{
    struct watch_line line = {""};
    if (state->page == WATCH_SITES)
        add_site_cells(&line, state, &state->activity.rows.items[row], columns);
    else
        add_group_cells(&line, state, &state->groups.items[row], columns);
    struct frame_list frames = {0};
    uint32_t path = watch_text_path(state, row);
    size_t blamed = watch_text_frames(state, path, &frames);
    if (frames.count) {
        enum sample_kind kind = state->activity.paths.list.items[path].kind;
        if (kind != KIND_MALLOC)
            add(&line, "[%s] ", profile_kind_names[kind]);
        add_frame(&line, columns, state, frames.items[blamed]);
    } else {
        add(&line, "(stacks with no root in common)");
    }
    /* Callers tell apart the rows of one line of code. */
    for (size_t i = blamed + 1; i < frames.count && (columns || i <= blamed + 2); i++)
        if (strcmp(frames.items[i - 1].function, "main") == 0 ||
            system_library_of(frames.items[i].module) == SYSTEM_LIBC ||
            !offer(&line, columns, " < ", name_of(&frames.items[i])))
            break;
    vector_free(&frames);
    return line;
}

static struct watch_line name_threads(const struct hot_group *group, size_t columns)
{
    struct watch_line line = {"    threads:"};
    size_t named = 0;
    for (; named < group->threads.count && named < MOST_THREADS_NAMED; named++) {
        const struct hot_thread *thread = &group->threads.items[named];
        struct watch_line item = {""};
        add(&item, "%" PRIu64, thread->id);
        if (thread->name)
            add(&item, " %s", text_printable(thread->name));
        if (named && room_in(&line, columns) < text_width(item.text) + strlen(",  and 1000 more"))
            break;
        add(&line, "%s %s", named ? "," : "", item.text);
    }
    if (named < group->threads.count)
        add(&line, " and %zu more", group->threads.count - named);
    return line;
}

void watch_text_details(const struct watch_state *state, size_t row, size_t columns,
                        struct watch_lines *lines)
{
    lines->count = 0;
    if (state->page == WATCH_THREADS)
        vector_push(lines, name_threads(&state->groups.items[row], columns));
    else
        add(vector_extend(lines, 1), "    live objects: %s",
            readable_count(state->activity.rows.items[row].live_objects).text);
    struct frame_list frames = {0};
    uint32_t path = watch_text_path(state, row);
    size_t blamed = watch_text_frames(state, path, &frames);
    for (size_t i = 0; i < frames.count; i++) {
        struct watch_line *line = vector_extend(lines, 1);
        add(line, "%s", i == blamed ? "  > " : "    ");
        add_frame(line, columns, state, frames.items[i]);
    }
    if (frames.count && state->activity.paths.list.items[path].cut)
        add(vector_extend(lines, 1), "    [stack cut]");
    vector_free(&frames);
}

void watch_text_print(const struct watch_state *state, size_t rows, FILE *stream)
{
    for (int i = 0; i < WATCH_SUMMARY_LINES - state->is_trace; i++)
        fprintf(stream, "%s\n", watch_text_summary(state, i, 0).text);
    fprintf(stream, "%s\n", watch_text_heading(state, 0).text);
    struct watch_lines details = {0};
    for (size_t row = 0; row < rows && row < watch_text_row_count(state); row++) {
        fprintf(stream, "%s\n", watch_text_row(state, row, 0).text);
        if (state->page == WATCH_THREADS)
            watch_text_details(state, row, 0, &details);
        for (size_t i = 0; i < details.count; i++)
            fprintf(stream, "%s\n", details.items[i].text);
    }
    fputc('\n', stream);
    vector_free(&details);
}
