/* Lists of names and of patterns. */
#pragma once

#include <stdbool.h>

#include "util/vector.h"

NAMED_VECTOR(text_list, const char *);

/* Whether `text` matches one of the patterns, as in text_matches. The list ends after `most` of
 * them, or at a NULL. A NULL text matches none. */
bool text_list_matches(const char *const *patterns, size_t most, const char *text);

#define TEXT_LIST_MATCHES(array, text) text_list_matches(array, COUNT_OF(array), text)
