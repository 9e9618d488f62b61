/* What `watch` shows, as lines of text that a screen or a stream can take. */
#pragma once

#include <stdio.h>

#include "analysis/blame/blame.h"
#include "analysis/rank/activity.h"
#include "analysis/rank/hot_frames.h"
#include "util/vector.h"

enum watch_page { WATCH_SITES, WATCH_THREADS };

struct watch_state {
    enum watch_page page;
    enum activity_measure order;
    bool is_trace; /* Stack samples, which have only the page of threads. A frame's `line` is then
                      its offset. */

    struct activity activity; /* A trace uses its `paths`, `elapsed` and `span`. */
    struct hot_groups groups;
    double group_span; /* The seconds that the groups cover. */
    struct blame *blame;
    const char *command;
    size_t process_count; /* With several, the figures are sums, and `pid` is the first's. */
    int64_t pid, rss, peak, interval; /* `interval` is 0 while every allocation is recorded. */
    const char *ending;               /* Why there will be no more data, or NULL. */
    const char *warning;
};

/* Printable text. It lives in the returned value, like a `struct readable`. */
struct watch_line {
    char text[1024];
};

enum { WATCH_SUMMARY_LINES = 3 };

/* Names are shortened to suit `columns`, unless that is 0. A line may still be longer. */
struct watch_line watch_text_summary(const struct watch_state *state, size_t line, size_t columns);
struct watch_line watch_text_heading(const struct watch_state *state, size_t columns);
struct watch_line watch_text_row(const struct watch_state *state, size_t row, size_t columns);

size_t watch_text_row_count(const struct watch_state *state);

/* The path that a row of this page stands for, or HOT_NO_PATH. */
uint32_t watch_text_path(const struct watch_state *state, size_t row);

/* Replaces the contents of `frames` with the path's, and returns the index of the blamed one. */
size_t watch_text_frames(const struct watch_state *state, uint32_t path, struct frame_list *frames);

/* The lines of a row that has been opened: its stack, and for a group its threads. */
NAMED_VECTOR(watch_lines, struct watch_line);
void watch_text_details(const struct watch_state *state, size_t row, size_t columns,
                        struct watch_lines *lines);

/* The page as plain text, with at most `rows` rows. Groups come with their stacks. */
void watch_text_print(const struct watch_state *state, size_t rows, FILE *stream);
