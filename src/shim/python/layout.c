#include "shim/python/layout.h"

#include <stddef.h>

static const struct layout ROWS[] = {
#include "shim/python/layout_rows.inc"
};

static bool agrees(const struct layout *row, const char *runtime)
{
    for (int i = 0; i < LAYOUT_CHECKS && row->checks[i].place; i++)
        if (*(const uint64_t *)(runtime + row->checks[i].place) != row->checks[i].value)
            return false;
    return true;
}

const struct layout *layout_find(unsigned minor, bool is_free_threaded, const char *runtime)
{
    for (const struct layout *row = ROWS; row < ROWS + sizeof ROWS / sizeof *ROWS; row++)
        if (row->minor == minor && row->is_free_threaded == is_free_threaded)
            return agrees(row, runtime) ? row : NULL;
    return NULL;
}
