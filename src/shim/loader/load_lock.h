/* The lock that glibc's loader holds throughout dlopen and dlclose. With it, every object in the
 * list is whole and stays there. The lock of dl_iterate_phdr would not keep us from an object that
 * is still being relocated, and a child that was forked meanwhile would find it held for good. */
#pragma once

#include <stdbool.h>

enum load_lock_result { LOAD_LOCK_TAKEN, LOAD_LOCK_BUSY, LOAD_LOCK_NOT_FOUND };

/* Never waits, and may be called at any instruction. It is busy also if this thread holds it. */
enum load_lock_result load_lock_try(void);
void load_lock_release(void);

/* Takes the lock of dl_iterate_phdr, so that a call of that will not wait. Its holder may be
 * waiting for this thread inside a callback, so it gives up after a moment. */
bool load_lock_try_list(void);
void load_lock_release_list(void);
