/* An answer in the form that CI systems show: Markdown for a job's summary or a pull request, and
 * JUnit's XML for a list of tests. Every text is interned, and may come from the user's program. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

enum { CI_MOST_COLUMNS = 4 };

struct ci_row {
    const char *cells[CI_MOST_COLUMNS];
    VECTOR(struct frame) frames; /* From the blamed one outwards; at least one. */
    const char *explanation;     /* May be NULL. */
    bool fails;
};

/* One process, or one comparison. */
struct ci_section {
    const char *title, *headline;
    const char *notes; /* May be NULL. */
    VECTOR(struct ci_row) rows;
};

struct ci_report {
    const char *command;
    const char *headings[CI_MOST_COLUMNS]; /* NULL after the last. */
    const char *gate;                      /* The limit in words, or NULL without one. */
    const char *failure;                   /* Why the gate has failed, or NULL. */
    VECTOR(struct ci_section) sections;
};

/* Adds a row with the blamed frame and up to `callers` callers, or all if that is 0. */
struct ci_row *ci_report_add_row(struct ci_section *section, const struct frame_list *frames,
                                 size_t blamed, size_t callers);

/* "server.c:22", or else the module's name, or "". */
const char *ci_report_place(const struct frame *frame);

void ci_report_markdown(const struct ci_report *report, FILE *stream);
void ci_report_junit(const struct ci_report *report, FILE *stream);

void ci_report_free(struct ci_report *report);
