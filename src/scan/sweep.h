/* Confirms that the unmarked blocks are unreachable, in a process that goes on running. */
#pragma once

#include "scan/scan.h"

/* Reads everything again until several passes in a row find no pointer to a candidate, or one pass
 * is made while no thread runs. It also finds pointers that are unaligned, inverted, just past a
 * block's end, kept in a Python integer, or in an epoll set. */
void sweep_confirm(struct scan *scan);

/* Of the words that are not 0, so that absent pages need not be read. */
uint32_t sweep_checksum(struct window *window, struct span span);
