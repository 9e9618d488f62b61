/* The account of a process's memory in words. All are interned, and NULL where there is nothing to
 * say. */
#pragma once

#include "analysis/leak/leaks.h"

#define ACCOUNT_LEAST_TERM 0.01 /* Of the whole: a smaller term is not shown. */

/* A clause for the headline, if the heap does not explain the process's growth. */
const char *sentence_of_cause(const struct series *series, const struct account *account);

/* The function that mapped memory, its module, and the user's line that led to it. */
const char *sentence_of_maker(const struct series *series, const struct maker *maker);

/* What follows a term's size, as in "in live blocks". */
const char *sentence_of_term(const struct series *series, const struct account *account,
                             enum term term);

/* The terms, who made the mappings, and what to do about the largest, each on a line. */
const char *sentence_memory(const struct series *series, const struct leaks *leaks);
