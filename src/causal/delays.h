/* Virtual speed-ups. A line seems faster by some time if every other thread pauses for that time,
 * and it is then taken off the clock. Each thread counts the delay that it has served, by pausing
 * or by running the line. It owes the difference between that and the region's total. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Adds the time that the speed-up saved this thread. It may be negative. */
void delays_credit(int64_t *served, int64_t saved);

/* After a wait that another thread of the program ended. That thread settled first, so the wait
 * included the delays: but no more of them than it lasted. */
void delays_excuse(int64_t *served, uint64_t waited);

/* Pauses until the thread owes nothing. Returns whether it had to. */
bool delays_settle(int64_t *served);
