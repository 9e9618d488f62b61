/* Fills a time table. Adding takes no lock and cannot fault, so a signal handler may do it. An
 * offset of 0 comes back when the table is full. */
#pragma once

#include "common/time_table.h"
#include "shim/stack/frame.h"

/* Makes an empty table in private memory, or as a new file in `folder` unless that is NULL. The
 * file stays locked while it is mapped. Returns 0 or an errno value. */
int time_store_create(const char *folder, uint64_t period, struct time_table **table);
void time_store_release(struct time_table *table);

/* Returns the leaf. If frames are left out for lack of room, it says so in `cut`. */
uint32_t time_store_add_stack(struct time_table *table, const struct unwind_stack *stack,
                              enum record_cut *cut);

/* The same for what mixed_stack_addresses made of `native`. The caller has set `cut`. */
uint32_t time_store_add_mixed_stack(struct time_table *table, const struct unwind_stack *native,
                                    const uintptr_t *addresses, unsigned count,
                                    enum record_cut *cut);

/* A stack of one frame. */
uint32_t time_store_add_function(struct time_table *table, uintptr_t start);

/* Makes sure that the program's module is listed. */
void time_store_add_program(struct time_table *table);

/* Threads with `serial` 0 share one entry for each name. */
uint32_t time_store_add_thread(struct time_table *table, uint32_t serial, int id,
                               const char name[RECORD_THREAD_NAME_SIZE]);

uint32_t time_store_add_site(struct time_table *table, uint32_t thread, uint32_t node,
                             enum record_cut cut, bool is_blocked);

void time_store_charge(struct time_table *table, uint32_t site, uint64_t cpu, uint64_t wall);
