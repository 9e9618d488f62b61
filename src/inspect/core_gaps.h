/* What a core lacks that may hold blocks: the kernel's epoll sets, and MADV_DONTDUMP memory. */
#pragma once

#include "inspect/heap_view.h"

/* Sorts the unmarked blocks of a core as losses_judge does, but calls none lost that may be held
 * from there. Returns what a pointer may be in, in words; or NULL if the core lacks nothing. */
const char *core_gaps_judge(struct heap_view *view);
