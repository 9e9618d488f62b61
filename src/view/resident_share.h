/* When a table or a finding shows resident bytes beside live ones. */
#pragma once

#include <stdbool.h>

/* Whether at least a quarter, and a mebibyte, is not in RAM. False for NAN. */
static inline bool resident_differs(double resident, double live)
{
    return live - resident > live / 4 && live - resident > 1 << 20;
}
