#include "shim/hooks/timed_waits.h"

#include "shim/base/os.h"
#include "shim/base/thread.h"
#include "shim/loader/next.h"
#include "shim/loader/rebind.h"

#include <sys/epoll.h>
#include <sys/sem.h>

enum { MILLISECOND = 1000000, LONGEST_SECONDS = INT32_MAX };

static struct {
    int (*epoll_wait)(int, struct epoll_event *, int, int);
    int (*epoll_pwait)(int, struct epoll_event *, int, int, const sigset_t *);
    int (*epoll_pwait2)(int, struct epoll_event *, int, const struct timespec *, const sigset_t *);
    int (*sigtimedwait)(const sigset_t *, siginfo_t *, const struct timespec *);
    int (*semtimedop)(int, struct sembuf *, size_t, const struct timespec *);
} real;

static void begin(struct timed_wait *wait, uintptr_t first_argument, uint64_t nanoseconds)
{
    *wait = (struct timed_wait){.deadline = nanoseconds ? os_now() + nanoseconds : 0,
                                .first_argument = first_argument,
                                .outer = thread_self.wait};
    thread_self.wait = wait;
}

static void begin_milliseconds(struct timed_wait *wait, int file, int timeout)
{
    begin(wait, (uintptr_t)file, timeout > 0 ? (uint64_t)timeout * MILLISECOND : 0);
}

/* Returns the timeout to pass on: one that may be changed. */
static const struct timespec *begin_timespec(struct timed_wait *wait, uintptr_t first_argument,
                                             const struct timespec *given, struct timespec *own)
{
    if (!given || (uint64_t)given->tv_sec > LONGEST_SECONDS) {
        begin(wait, first_argument, 0);
        return given;
    }
    *own = *given;
    begin(wait, first_argument, os_nanoseconds(*own));
    return wait->timeout = own;
}

static int end(const struct timed_wait *wait, int result)
{
    thread_self.wait = wait->outer;
    return result;
}

static int on_epoll_wait(int file, struct epoll_event *events, int most, int timeout)
{
    struct timed_wait wait;
    begin_milliseconds(&wait, file, timeout);
    return end(&wait, real.epoll_wait(file, events, most, timeout));
}

static int on_epoll_pwait(int file, struct epoll_event *events, int most, int timeout,
                          const sigset_t *mask)
{
    struct timed_wait wait;
    begin_milliseconds(&wait, file, timeout);
    return end(&wait, real.epoll_pwait(file, events, most, timeout, mask));
}

static int on_epoll_pwait2(int file, struct epoll_event *events, int most,
                           const struct timespec *timeout, const sigset_t *mask)
{
    struct timed_wait wait;
    struct timespec own;
    timeout = begin_timespec(&wait, (uintptr_t)file, timeout, &own);
    return end(&wait, real.epoll_pwait2(file, events, most, timeout, mask));
}

static int on_sigtimedwait(const sigset_t *set, siginfo_t *signal, const struct timespec *timeout)
{
    struct timed_wait wait;
    struct timespec own;
    timeout = begin_timespec(&wait, (uintptr_t)set, timeout, &own);
    return end(&wait, real.sigtimedwait(set, signal, timeout));
}

static int on_semtimedop(int set, struct sembuf *steps, size_t count,
                         const struct timespec *timeout)
{
    struct timed_wait wait;
    struct timespec own;
    timeout = begin_timespec(&wait, (uintptr_t)set, timeout, &own);
    return end(&wait, real.semtimedop(set, steps, count, timeout));
}

void timed_waits_connect(void)
{
#define WAIT(name)                                                                                 \
    {                                                                                              \
#name, (real.name = elf_object_function(&next.libc, #name)) ? on_##name : NULL             \
    }
    struct rebinding table[] = {WAIT(epoll_wait), WAIT(epoll_pwait), WAIT(epoll_pwait2),
                                WAIT(sigtimedwait), WAIT(semtimedop)};
    rebind_definitions(&next.libc, table, sizeof table / sizeof *table);
}
