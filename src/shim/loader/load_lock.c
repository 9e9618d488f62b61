#include "shim/loader/load_lock.h"

#include "shim/base/os.h"
#include "shim/base/thread.h"
#include "shim/loader/elf_object.h"

#include <pthread.h>

#pragma weak _r_debug /* musl lacks it. */

enum { MOST_NAMESPACES = 16, LIST_ATTEMPTS = 20 };

/* Three neighbours in glibc's private _rtld_global, where no other two locks lie side by side. */
struct loader_locks {
    size_t namespaces;
    pthread_mutex_t load, write;
};

static struct loader_locks *locks;

static struct loader_locks *find_locks(void)
{
    struct elf_object loader;
    const Elf64_Sym *state =
        elf_object_open_loader(&loader) ? elf_object_symbol(&loader, "_rtld_global") : NULL;
    for (size_t at = 0; state && at + sizeof(struct loader_locks) <= state->st_size;
         at += sizeof(size_t)) {
        struct loader_locks *found = (struct loader_locks *)(loader.bias + state->st_value + at);
        if (found->namespaces - 1 < MOST_NAMESPACES &&
            found->load.__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
            found->write.__data.__kind == PTHREAD_MUTEX_RECURSIVE)
            return found;
    }
    return NULL;
}

enum load_lock_result load_lock_try(void)
{
    if (!locks && !(locks = find_locks()))
        return LOAD_LOCK_NOT_FOUND;
    pthread_mutex_t *lock = &locks->load;
    /* The lock is recursive, and this thread may have been stopped while it takes or leaves it. */
    if (__atomic_load_n(&lock->__data.__lock, __ATOMIC_RELAXED) || pthread_mutex_trylock(lock) != 0)
        return LOAD_LOCK_BUSY;
    /* It is not taken while the program's first libraries are loaded. */
    if (_r_debug.r_state == RT_CONSISTENT)
        return LOAD_LOCK_TAKEN;
    load_lock_release();
    return LOAD_LOCK_BUSY;
}

void load_lock_release(void)
{
    pthread_mutex_unlock(&locks->load);
}

bool load_lock_try_list(void)
{
    /* musl calls no code of the program's under its lock, and a static program has none. */
    if (!elf_object_loader_bias())
        return !thread_self.may_not_wait;
    if (!locks && !(locks = find_locks()))
        return false;
    /* A signal handler may have interrupted this very thread's change of the list. */
    if (thread_self.may_not_wait)
        return !__atomic_load_n(&locks->write.__data.__lock, __ATOMIC_RELAXED) &&
               pthread_mutex_trylock(&locks->write) == 0;
    for (int i = 0; i < LIST_ATTEMPTS; i++, OS_CALL(SYS_sched_yield))
        if (pthread_mutex_trylock(&locks->write) == 0)
            return true;
    return false;
}

void load_lock_release_list(void)
{
    if (locks)
        pthread_mutex_unlock(&locks->write);
}
