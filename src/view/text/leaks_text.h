/* The verdicts on one run, for a terminal. */
#pragma once

#include <stdio.h>

#include "analysis/leak/leaks.h"

struct leaks_text_options {
    size_t rows;    /* The most leaks, and fewer of other verdicts; 0 shows all, however small. */
    size_t callers; /* As for call_path_print. */
};

void leaks_text_print(const struct series *series, const struct leaks *leaks,
                      struct leaks_text_options options, FILE *stream);

/* One line that says which process and which files the run is. */
void leaks_text_title(const struct series *series, FILE *stream);

/* A few lines: what held a job's peak, the headline, the worst findings, and the advice. */
void leaks_text_summary(const struct series *series, const struct leaks *leaks, FILE *stream);
