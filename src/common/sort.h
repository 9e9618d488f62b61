/* Sorting for code that may not call qsort, since that may call malloc. */
#pragma once

#include <stddef.h>

/* Sorts items that begin with a uint64_t by that number, smallest first. It is not stable. */
void sort_by_first_word(void *items, size_t count, size_t item_size);
