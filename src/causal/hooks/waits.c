/* The calls by which one thread waits for another, or lets another go on. */
#undef _FORTIFY_SOURCE /* It would define some of these as inline functions. */

#include "causal/hooks/hook.h"
#include "causal/region.h"
#include "causal/threads.h"
#include "shim/base/clock.h"
#include "shim/base/os.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

/* The parameters and the arguments for a list of types: PARAMETERS(int, char *) is
 * `int a, char *b`, and ARGUMENTS of the same is `a, b`. */
#define EIGHTH(a, b, c, d, e, f, g, chosen, ...) chosen
#define PARAMETERS_1(A) __typeof__(A) a
#define PARAMETERS_2(A, B) PARAMETERS_1(A), __typeof__(B) b
#define PARAMETERS_3(A, B, C) PARAMETERS_2(A, B), __typeof__(C) c
#define PARAMETERS_4(A, B, C, D) PARAMETERS_3(A, B, C), __typeof__(D) d
#define PARAMETERS_5(A, B, C, D, E) PARAMETERS_4(A, B, C, D), __typeof__(E) e
#define PARAMETERS_6(A, B, C, D, E, F) PARAMETERS_5(A, B, C, D, E), __typeof__(F) f
#define PARAMETERS_7(A, B, C, D, E, F, G) PARAMETERS_6(A, B, C, D, E, F), __typeof__(G) g
#define PARAMETERS(...)                                                                            \
    EIGHTH(__VA_ARGS__, PARAMETERS_7, PARAMETERS_6, PARAMETERS_5, PARAMETERS_4, PARAMETERS_3,      \
           PARAMETERS_2, PARAMETERS_1)                                                             \
    (__VA_ARGS__)
#define ARGUMENTS(...)                                                                             \
    EIGHTH(__VA_ARGS__, (a, b, c, d, e, f, g), (a, b, c, d, e, f), (a, b, c, d, e), (a, b, c, d),  \
           (a, b, c), (a, b), (a))

#define WAKES(type, name, ...)                                                                     \
    HOOK type name(PARAMETERS(__VA_ARGS__))                                                        \
    {                                                                                              \
        threads_before(CALLER);                                                                    \
        return NEXT(name) ARGUMENTS(__VA_ARGS__);                                                  \
    }

/* `was_woken` is an expression in `result`, `began` and the arguments. */
#define WAITS(was_woken, type, name, ...)                                                          \
    HOOK type name(PARAMETERS(__VA_ARGS__))                                                        \
    {                                                                                              \
        uint64_t began = threads_before_wait(CALLER);                                              \
        type result = NEXT(name) ARGUMENTS(__VA_ARGS__);                                           \
        threads_after_wait(CALLER, began, was_woken);                                              \
        return result;                                                                             \
    }

#define ACQUIRES(...) WAITS(result == 0, int, __VA_ARGS__)

typedef const struct timespec *timeout;

/* Most mutexes are free, and then there is no wait to time. */
HOOK int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    int result = threads_before(CALLER) ? NEXT(pthread_mutex_trylock)(mutex) : EBUSY;
    if (result != EBUSY)
        return result;
    uint64_t began = threads_before_wait(CALLER);
    result = NEXT(pthread_mutex_lock)(mutex);
    threads_after_wait(CALLER, began, result == 0);
    return result;
}

ACQUIRES(pthread_mutex_timedlock, pthread_mutex_t *, timeout)
ACQUIRES(pthread_mutex_clocklock, pthread_mutex_t *, clockid_t, timeout)
WAKES(int, pthread_mutex_trylock, pthread_mutex_t *)
WAKES(int, pthread_mutex_unlock, pthread_mutex_t *)

ACQUIRES(pthread_rwlock_rdlock, pthread_rwlock_t *)
ACQUIRES(pthread_rwlock_wrlock, pthread_rwlock_t *)
ACQUIRES(pthread_rwlock_timedrdlock, pthread_rwlock_t *, timeout)
ACQUIRES(pthread_rwlock_timedwrlock, pthread_rwlock_t *, timeout)
ACQUIRES(pthread_rwlock_clockrdlock, pthread_rwlock_t *, clockid_t, timeout)
ACQUIRES(pthread_rwlock_clockwrlock, pthread_rwlock_t *, clockid_t, timeout)
WAKES(int, pthread_rwlock_unlock, pthread_rwlock_t *)

ACQUIRES(pthread_spin_lock, pthread_spinlock_t *)
WAKES(int, pthread_spin_unlock, pthread_spinlock_t *)

ACQUIRES(pthread_cond_wait, pthread_cond_t *, pthread_mutex_t *)
ACQUIRES(pthread_cond_timedwait, pthread_cond_t *, pthread_mutex_t *, timeout)
ACQUIRES(pthread_cond_clockwait, pthread_cond_t *, pthread_mutex_t *, clockid_t, timeout)
WAKES(int, pthread_cond_signal, pthread_cond_t *)
WAKES(int, pthread_cond_broadcast, pthread_cond_t *)

WAITS(true, int, pthread_barrier_wait, pthread_barrier_t *)

ACQUIRES(sem_wait, sem_t *)
ACQUIRES(sem_timedwait, sem_t *, timeout)
ACQUIRES(sem_clockwait, sem_t *, clockid_t, timeout)
WAKES(int, sem_post, sem_t *)

ACQUIRES(pthread_join, pthread_t, void **)
ACQUIRES(pthread_timedjoin_np, pthread_t, void **, timeout)
ACQUIRES(pthread_clockjoin_np, pthread_t, void **, clockid_t, timeout)

/* C11's do not go through the above. */
ACQUIRES(mtx_lock, mtx_t *)
ACQUIRES(mtx_timedlock, mtx_t *, timeout)
WAKES(int, mtx_unlock, mtx_t *)
ACQUIRES(cnd_wait, cnd_t *, mtx_t *)
ACQUIRES(cnd_timedwait, cnd_t *, mtx_t *, timeout)
WAKES(int, cnd_signal, cnd_t *)
WAKES(int, cnd_broadcast, cnd_t *)
ACQUIRES(thrd_join, thrd_t, int *)

WAITS(result > 0, pid_t, wait, int *)
WAITS(result > 0, pid_t, waitpid, pid_t, int *, int)
WAITS(result > 0, pid_t, wait3, int *, int, struct rusage *)
WAITS(result > 0, pid_t, wait4, pid_t, int *, int, struct rusage *)
ACQUIRES(waitid, idtype_t, id_t, siginfo_t *, int)

ACQUIRES(sigwait, const sigset_t *, int *)
WAITS(result > 0, int, sigwaitinfo, const sigset_t *, siginfo_t *)
WAITS(result > 0, int, sigtimedwait, const sigset_t *, siginfo_t *, timeout)
WAITS(true, int, sigsuspend, const sigset_t *)
WAKES(int, kill, pid_t, int)
WAKES(int, pthread_kill, pthread_t, int)

/* No speed-up shortens a sleep, so the sleeper owes every delay that arose meanwhile. */
WAITS(false, int, nanosleep, timeout, struct timespec *)
WAITS(false, int, clock_nanosleep, clockid_t, int, timeout, struct timespec *)
WAITS(false, int, thrd_sleep, timeout, struct timespec *)
WAITS(false, int, usleep, useconds_t)
WAITS(false, unsigned, sleep, unsigned)

/* A pipe, or an eventfd, which has no type. */
static bool is_local_channel(int file)
{
    struct stat status;
    return file >= 0 && OS_CALL(SYS_fstat, file, &status) == 0 &&
           (S_ISFIFO(status.st_mode) || !(status.st_mode & S_IFMT));
}

/* Data may come from the program or from outside it. It is taken to be the program's if one of its
 * threads wrote during the wait: to a socket or a set of descriptors, just before its end. */
static bool follows_own_write(uint64_t began, int file)
{
    enum { LONGEST_WAKING = 2000000 };
    uint64_t written = began ? CAUSAL_LOAD(region->last_write) : 0;
    return written > began && (clock_now() < written + LONGEST_WAKING || is_local_channel(file));
}

/* A write may also wait, for a reader to make room; that is taken for a sleep. */
#define WRITES(type, name, ...)                                                                    \
    HOOK type name(PARAMETERS(__VA_ARGS__))                                                        \
    {                                                                                              \
        uint64_t now = threads_before(CALLER);                                                     \
        if (now)                                                                                   \
            CAUSAL_STORE(region->last_write, now);                                                 \
        return NEXT(name) ARGUMENTS(__VA_ARGS__);                                                  \
    }

#define READS(...) WAITS(result > 0 && follows_own_write(began, a), __VA_ARGS__)
#define POLLS(...) WAITS(result > 0 && follows_own_write(began, -1), int, __VA_ARGS__)

WRITES(ssize_t, write, int, const void *, size_t)
WRITES(ssize_t, writev, int, const struct iovec *, int)
WRITES(ssize_t, send, int, const void *, size_t, int)
WRITES(ssize_t, sendto, int, const void *, size_t, int, __CONST_SOCKADDR_ARG, socklen_t)
WRITES(ssize_t, sendmsg, int, const struct msghdr *, int)
WRITES(int, eventfd_write, int, eventfd_t)

READS(ssize_t, read, int, void *, size_t)
READS(ssize_t, readv, int, const struct iovec *, int)
READS(ssize_t, recv, int, void *, size_t, int)
READS(ssize_t, recvfrom, int, void *, size_t, int, __SOCKADDR_ARG, socklen_t *)
READS(ssize_t, recvmsg, int, struct msghdr *, int)
WAITS(result == 0 && follows_own_write(began, a), int, eventfd_read, int, eventfd_t *)
POLLS(poll, struct pollfd *, nfds_t, int)
POLLS(ppoll, struct pollfd *, nfds_t, timeout, const sigset_t *)
POLLS(select, int, fd_set *, fd_set *, fd_set *, struct timeval *)
POLLS(pselect, int, fd_set *, fd_set *, fd_set *, timeout, const sigset_t *)
POLLS(epoll_wait, int, struct epoll_event *, int, int)
POLLS(epoll_pwait, int, struct epoll_event *, int, int, const sigset_t *)

/* A program built with _FORTIFY_SOURCE calls these in place of some of the above. */
READS(ssize_t, __read_chk, int, void *, size_t, size_t)
READS(ssize_t, __recv_chk, int, void *, size_t, size_t, int)
READS(ssize_t, __recvfrom_chk, int, void *, size_t, size_t, int, __SOCKADDR_ARG, socklen_t *)
POLLS(__poll_chk, struct pollfd *, nfds_t, int, size_t)
POLLS(__ppoll_chk, struct pollfd *, nfds_t, timeout, const sigset_t *, size_t)
