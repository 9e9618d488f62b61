/* Puts what the hooks see into the tables, and writes a snapshot when that sets off a trigger.
 * Every function takes the table lock itself. `origin` is as for unwind_begin. */
#pragma once

#include "shim/heap/blocks.h"

void recorder_add(const void *block, enum record_kind kind, struct sample_weight weight,
                  const void *origin);

/* Call it before the block goes back to the allocator. */
void recorder_remove(const void *block, enum record_kind kind);

/* For a realloc, which may fail: takes the sample out of the table, but leaves it counted until
 * recorder_settle either ends it or puts it back. */
bool recorder_detach(const void *block, struct detached_sample *out);
void recorder_settle(const struct detached_sample *detached, bool was_freed);

/* `began` is os_now from before the system call. */
void recorder_map(uintptr_t start, uintptr_t end, const void *origin);
/* Returns whether any of it had been recorded. */
bool recorder_unmap(uintptr_t start, uintptr_t end, uint64_t began);

/* Lets `auto` choose its interval anew, when no sample has come along to do so. */
void recorder_review_interval(void);

/* For the modules that a new call site has run through, and no sample yet. */
void recorder_publish_modules(void);

uint64_t recorder_live_bytes(void);

/* Forgets every sample and count. The caller holds the table lock. */
void recorder_reset(void);

/* In a forked child: frees the table lock, and mends what its holder was changing. */
void recorder_reset_after_fork(void);

/* A modules_watcher. */
bool recorder_watch_module(const void *block, uint32_t id);

/* Scans are never to call this block lost, nor what it points to. */
void recorder_ignore(const void *block);
