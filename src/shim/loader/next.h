/* The functions that the program would have called without us. */
#pragma once

#include "shim/loader/elf_object.h"
#include "shim/loader/linked_code.h"
#include "shim/loader/operator_list.h"

#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/types.h>

/* X(result, name, parameters). A function that no library defines stays NULL. */
#define NEXT_FUNCTIONS(X)                                                                          \
    X(void *, malloc, (size_t))                                                                    \
    X(void, free, (void *))                                                                        \
    X(void *, calloc, (size_t, size_t))                                                            \
    X(void *, realloc, (void *, size_t))                                                           \
    X(int, posix_memalign, (void **, size_t, size_t))                                              \
    X(void *, aligned_alloc, (size_t, size_t))                                                     \
    X(void *, memalign, (size_t, size_t))                                                          \
    X(void *, valloc, (size_t))                                                                    \
    X(void *, pvalloc, (size_t))                                                                   \
    X(void *, mmap, (void *, size_t, int, int, int, off_t))                                        \
    X(void *, mremap, (void *, size_t, size_t, int, ...))                                          \
    X(int, munmap, (void *, size_t))                                                               \
    X(void *, sbrk, (intptr_t))                                                                    \
    X(void, _exit, (int))                                                                          \
    X(pid_t, fork, (void))                                                                         \
    X(int, daemon, (int, int))                                                                     \
    X(int, execve, (const char *, char *const *, char *const *))                                   \
    X(int, execv, (const char *, char *const *))                                                   \
    X(int, execvp, (const char *, char *const *))                                                  \
    X(int, execvpe, (const char *, char *const *, char *const *))                                  \
    X(int, fexecve, (int, char *const *, char *const *))                                           \
    X(int, unshare, (int))                                                                         \
    X(int, setns, (int, int))                                                                      \
    X(int, setgid, (gid_t))                                                                        \
    X(int, setegid, (gid_t))                                                                       \
    X(int, setregid, (gid_t, gid_t))                                                               \
    X(int, setresgid, (gid_t, gid_t, gid_t))                                                       \
    X(int, setuid, (uid_t))                                                                        \
    X(int, seteuid, (uid_t))                                                                       \
    X(int, setreuid, (uid_t, uid_t))                                                               \
    X(int, setresuid, (uid_t, uid_t, uid_t))                                                       \
    X(int, setgroups, (size_t, const gid_t *))                                                     \
    X(int, initgroups, (const char *, gid_t))                                                      \
    X(long, syscall, (long, ...))                                                                  \
    X(int, dlclose, (void *))                                                                      \
    X(int, prctl, (int, ...))                                                                      \
    X(int, sigaltstack, (const stack_t *, stack_t *))                                              \
    X(int, pthread_setname_np, (pthread_t, const char *))                                          \
    X(int, pthread_create, (pthread_t *, const pthread_attr_t *, void *(*)(void *), void *))       \
    X(int, thrd_create, (pthread_t *, void *, void *))                                             \
    X(int, pthread_detach, (pthread_t))                                                            \
    X(int, pthread_join, (pthread_t, void **))                                                     \
    X(int, pthread_tryjoin_np, (pthread_t, void **))                                               \
    X(int, pthread_timedjoin_np, (pthread_t, void **, const struct timespec *))                    \
    X(int, pthread_clockjoin_np, (pthread_t, void **, clockid_t, const struct timespec *))         \
    X(int, listen, (int, int))                                                                     \
    X(int, ProfilerStartWithOptions, (const char *, const void *))                                 \
    X(void, ProfilerStop, (void))                                                                  \
    X(void, ProfilerFlush, (void))                                                                 \
    X(void, ProfilerRegisterThread, (void))                                                        \
    X(void, ProfilerGetCurrentState, (void *))                                                     \
    X(void *, _coz_get_counter, (int, const char *))

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declaration */
#define NEXT_DECLARE(result, name, parameters) result(*name) parameters;

/* Of glibc's descriptor of a thread, which it counts as part of the static TLS. */
enum { NEXT_USUAL_DESCRIPTOR_SIZE = 2304 };

struct next {
    NEXT_FUNCTIONS(NEXT_DECLARE)
    struct elf_object allocator;  /* the object that defines malloc */
    struct elf_object libc, musl; /* glibc or musl; in a static program, neither */
    struct elf_object
        preemptor; /* defines malloc ahead of the shim; its name is NULL if none does */
    uintptr_t allocator_start, allocator_end; /* both 0 if the allocator is libc's */
    /* The allocator's, as they were before its symbols were rebound. */
    void *operators_new[OPERATOR_NEW_COUNT];
    uintptr_t loader_start, loader_end;
    void (*ignore_leak)(const void *block); /* if the allocator is a sanitizer's */
    size_t static_tls_size;                 /* of each thread, or 0 if unknown */
    void *find_object;                      /* _dl_find_object, or NULL */
};

extern struct next next __attribute__((visibility("hidden")));

/* Fills `next`, without allocating. It follows the loader's list with no lock, so it is for
 * start-up. */
void next_resolve(void);

/* Fills only next.syscall. */
void next_resolve_syscall(void);

/* The first definition behind the shim, or NULL. `owner` may be NULL. It takes no lock, so after
 * start-up it is only for names that libc defines: the search then meets nothing that can unload.
 */
void *next_find(const char *name, struct elf_object *owner);

/* Behind the shim if possible. When it was loaded after libc, whatever comes first. */
void *next_find_anywhere(const char *name);

/* As next_find, after start-up, among the objects loaded by then. It takes the loader's lock. */
void *next_find_now(const char *name);

/* The code of each operator new that an object defines, or NULL. */
void next_find_operators(const struct elf_object *object, void *found[OPERATOR_NEW_COUNT]);

static inline bool next_is_allocator_code(uintptr_t address)
{
    return (address >= next.allocator_start && address < next.allocator_end) ||
           linked_code_at(address);
}
