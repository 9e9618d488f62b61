/* Calls that create a thread, and calls that release what it leaves behind. */
#include "shim/base/os.h"
#include "shim/cpu/cpu_timer.h"
#include "shim/hooks/startup.h"
#include "shim/loader/next.h"
#include "shim/recording/shortage.h"
#include "shim/recording/time_session.h"
#include "shim/recording/unjoined.h"

#include <errno.h>
#include <sys/resource.h>

typedef void *thread_routine(void *argument);

/* A new thread must learn who created it. Its argument stays the program's, since that may be the
 * only pointer to a block; so each slot here has a start routine of its own. While all are taken,
 * further threads go unwatched, unless time is recorded: then their creator waits for a slot. */
enum { SLOTS = 64, SLOT_WAIT = 100000, MOST_SLOT_WAITS = 10000 };
static struct {
    thread_routine *routine; /* NULL while the slot is free */
    uint64_t creator;        /* or 0 */
} slots[SLOTS];

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static bool has_key;

static void at_thread_end(void *creator)
{
    int saved = errno;
    if (startup_mode() & LIFECYCLE_MALLOC)
        unjoined_add((uintptr_t)creator);
    errno = saved;
}

static void make_key(void)
{
    has_key = pthread_key_create(&key, at_thread_end) == 0;
}

static __attribute__((noinline)) thread_routine *leave_slot(int index)
{
    bool was_busy = thread_enter();
    if (slots[index].creator)
        pthread_setspecific(key, (void *)slots[index].creator);
    time_session_add_thread((uintptr_t)slots[index].routine);
    thread_leave(was_busy);
    return __atomic_exchange_n(&slots[index].routine, NULL, __ATOMIC_ACQ_REL);
}

/* clang-format off */
#define EIGHT(X, high) X(high, 0) X(high, 1) X(high, 2) X(high, 3) X(high, 4) X(high, 5) X(high, 6) X(high, 7)
#define EVERY_SLOT(X) EIGHT(X, 0) EIGHT(X, 1) EIGHT(X, 2) EIGHT(X, 3) EIGHT(X, 4) EIGHT(X, 5) EIGHT(X, 6) EIGHT(X, 7)
/* The call is a jump, so no frame of ours stays on the thread's stack. */
#define DEFINE_START(high, low) \
    static void *start_##high##low(void *argument) { return leave_slot(8 * (high) + (low))(argument); }
#define LIST_START(high, low) start_##high##low,
EVERY_SLOT(DEFINE_START)
static thread_routine *const starts[SLOTS] = {EVERY_SLOT(LIST_START)};
/* clang-format on */

static bool can_leave_a_stack(const pthread_attr_t *attributes)
{
    int state;
    void *stack;
    size_t size;
    /* Without a stack of the program's, the address that glibc gives is 0 less the size. */
    return !attributes || (pthread_attr_getdetachstate(attributes, &state) == 0 &&
                           state == PTHREAD_CREATE_JOINABLE &&
                           pthread_attr_getstack(attributes, &stack, &size) == 0 &&
                           (!stack || (uintptr_t)stack + size == 0));
}

/* Returns the slot's index, or -1. */
static int take_slot(thread_routine *routine, uint64_t creator, bool is_timed)
{
    if (creator)
        pthread_once(&key_once, make_key);
    creator = has_key ? creator : 0;
    for (int waits = 0; (creator || is_timed) && waits < MOST_SLOT_WAITS; waits++) {
        for (int i = 0; i < SLOTS; i++) {
            thread_routine *none = NULL;
            if (__atomic_compare_exchange_n(&slots[i].routine, &none, routine, false,
                                            __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) {
                slots[i].creator = creator;
                return i;
            }
        }
        if (!is_timed)
            break;
        os_wait(&(uint32_t){0}, 0, SLOT_WAIT);
    }
    return -1;
}

static int after_creating(int slot, int error)
{
    if (error)
        __atomic_store_n(&slots[slot].routine, NULL, __ATOMIC_RELEASE);
    cpu_timer_reclaim_signal();
    return error;
}

static bool make_room_for_stack(const pthread_attr_t *attributes)
{
    struct rlimit usual = {0, 0};
    void *stack;
    size_t size = 0;
    if (attributes)
        pthread_attr_getstack(attributes, &stack, &size);
    OS_CALL(SYS_prlimit64, 0, RLIMIT_STACK, NULL, &usual);
    size = size ?: usual.rlim_cur;
    return !shortage_would_fit(size) && shortage_make_room(size);
}

HOOK int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                        thread_routine *routine, void *argument)
{
    uint64_t creator = 0;
    if (startup_mode() & LIFECYCLE_MALLOC && !thread_self.busy && can_leave_a_stack(attributes))
        creator = unjoined_find_creator(__builtin_frame_address(0));
    int slot = take_slot(routine, creator, time_session_wants_threads());
    thread_routine *start = slot < 0 ? routine : starts[slot];
    int error = next.pthread_create(thread, attributes, start, argument);
    if (error == EAGAIN && make_room_for_stack(attributes))
        error = next.pthread_create(thread, attributes, start, argument);
    return slot < 0 ? error : after_creating(slot, error);
}

/* Inside libc, it passes by the hook above. Its routine differs only in the type of the result. */
HOOK int thrd_create(pthread_t *thread, thread_routine *routine, void *argument)
{
    startup_mode();
    int slot = take_slot(routine, 0, time_session_wants_threads());
    if (slot < 0)
        return next.thrd_create(thread, routine, argument);
    return after_creating(slot, next.thrd_create(thread, starts[slot], argument));
}

HOOK int pthread_detach(pthread_t thread)
{
    const bool is_recorded = startup_mode() & LIFECYCLE_MALLOC;
    if (is_recorded)
        unjoined_note_detach(thread);
    int error = next.pthread_detach(thread);
    if (!error && is_recorded)
        unjoined_remove(thread);
    return error;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations and calls */
#define RELEASE_HOOK(name, parameters, arguments)                                                  \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        startup_mode();                                                                            \
        int error = next.name arguments;                                                           \
        if (!error && startup_mode() & LIFECYCLE_MALLOC)                                           \
            unjoined_remove(thread);                                                               \
        return error;                                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
RELEASE_HOOK(pthread_join, (pthread_t thread, void **result), (thread, result))
RELEASE_HOOK(pthread_tryjoin_np, (pthread_t thread, void **result), (thread, result))
RELEASE_HOOK(pthread_timedjoin_np, (pthread_t thread, void **result, const struct timespec *due),
             (thread, result, due))
RELEASE_HOOK(pthread_clockjoin_np,
             (pthread_t thread, void **result, clockid_t clock, const struct timespec *due),
             (thread, result, clock, due))
/* clang-format on */
