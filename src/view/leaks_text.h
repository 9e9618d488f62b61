/* The verdicts on one run, for a terminal. */
#pragma once

#include <stdio.h>

#include "analysis/leaks.h"

/* Shows at most `rows` findings of each verdict; 0 shows all. */
void leaks_text_print(const struct series *series, const struct leaks *leaks, size_t rows,
                      FILE *stream);

/* A few lines: the headline, the worst findings, and the advice. */
void leaks_text_summary(const struct series *series, const struct leaks *leaks, FILE *stream);
