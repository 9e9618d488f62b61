#include "shim/base/raw_thread.h"

#include "shim/base/os.h"
#include "shim/base/thread.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>

enum {
    STACK_SIZE = 128 << 10,
    /* libc's descriptor of a thread lies beside its TLS, and is smaller than this. */
    DESCRIPTOR_SIZE = 4096,
    DESCRIPTOR_PART = 1792, /* and at least this large */
    GRANULE = 4096,         /* no page is smaller, and no TLS is aligned further */
    GONE_POLL_TIME = 20000,
    MOST_GONE_POLLS = 1000, /* a debugger may keep an ended thread for as long as it likes */
};

static size_t tls_size;
static size_t tls_reach; /* to either side of the thread pointer */

void raw_thread_set_tls_size(size_t size)
{
#ifdef __SANITIZE_THREAD__
    size = 0; /* instrumented code cannot run on a thread that the sanitizer does not know */
#endif
    tls_size = size;
    tls_reach = size ? (size + DESCRIPTOR_SIZE + GRANULE - 1) & -(size_t)GRANULE : 0;
}

/* On x86-64 the TLS lies below the thread pointer and the descriptor above, and on AArch64 the
 * other way round. `tls_size` may count the descriptor too, so the far end may not be there. */
static void copy_tls(char *pointer)
{
    const char *own = os_thread_pointer();
#ifdef __x86_64__
    const char *start = own - tls_size, *end = own + DESCRIPTOR_PART;
#else
    const char *start = own - DESCRIPTOR_PART, *end = own + tls_size;
#endif
    for (size_t length; start < end; start += length) {
        length = GRANULE - (uintptr_t)start % GRANULE;
        length = length < (size_t)(end - start) ? length : (size_t)(end - start);
        if (os_is_readable((uintptr_t)start & -(uintptr_t)GRANULE))
            memcpy(pointer + (start - own), start, length);
    }
}

static char *prepare_tls(char *area, enum raw_thread_tls tls)
{
    char *pointer = area + tls_reach;
    if (tls == RAW_THREAD_COPIED_TLS) {
        pointer += (uintptr_t)os_thread_pointer() % GRANULE;
        copy_tls(pointer);
    }
#ifdef __x86_64__
    ((char **)pointer)[0] = ((char **)pointer)[2] =
        pointer; /* the ABI's, and libc's, own address */
#endif
    struct thread_state *state = (void *)(pointer + ((char *)&thread_self - os_thread_pointer()));
    *state = (struct thread_state){.busy = true,
                                   .filters_spared = thread_self.filters_spared,
                                   .knows_filters = thread_self.knows_filters};
    return pointer;
}

/* Whether the seccomp filters allow the calls that end a thread and wait for it. */
static bool may_have_thread(void)
{
    return OS_MAY_CALL(SYS_exit, 0) && OS_MAY_CALL(SYS_futex, 0, FUTEX_WAIT) &&
           OS_MAY_CALL(SYS_futex, 0, FUTEX_WAIT_PRIVATE) &&
           OS_MAY_CALL(SYS_futex, 0, FUTEX_WAKE_PRIVATE) &&
           OS_MAY_CALL(SYS_rt_sigprocmask, SIG_BLOCK, 0, 0, OS_SIGNAL_SET_SIZE);
}

int raw_thread_start(struct raw_thread *thread, void (*work)(void *), void *context,
                     enum raw_thread_tls tls)
{
    if (!tls_reach || !may_have_thread())
        return tls_reach ? EPERM : ENOSYS;
    if (!thread->memory && !(thread->memory = os_map(STACK_SIZE + 2 * tls_reach + GRANULE)))
        return ENOMEM;
    char *stack_top = thread->memory + STACK_SIZE, *pointer = prepare_tls(stack_top, tls);
    __atomic_store_n(&thread_has_raw_sibling, true, __ATOMIC_RELAXED);
    uint64_t mask = os_block_signals(UINT64_MAX);
    thread->id = os_clone_thread(work, context, stack_top, pointer, &thread->running);
    os_restore_signals(mask);
    return thread->id < 0 ? -thread->id : 0;
}

bool raw_thread_join(struct raw_thread *thread, uint64_t timeout)
{
    uint64_t deadline = os_now() + timeout;
    for (uint32_t id; (id = __atomic_load_n(&thread->running, __ATOMIC_ACQUIRE));) {
        uint64_t now = os_now();
        if (timeout && now >= deadline)
            return false;
        os_wait_for_thread(&thread->running, id, timeout ? deadline - now : 0);
    }
    /* The word is cleared while the kernel is still taking the thread apart. */
    uint32_t never = 0;
    for (int i = 0; i < MOST_GONE_POLLS && OS_CALL(SYS_tgkill, os_pid(), thread->id, 0) == 0; i++) {
        /* A timed sleep could overwrite the deadline of the one that an attach has interrupted. */
        if (thread_self.may_not_wait)
            OS_CALL(SYS_sched_yield);
        else
            os_wait(&never, 0, GONE_POLL_TIME);
    }
    return true;
}

bool raw_thread_run(void (*work)(void *), void *context, char *stack_top)
{
    if (!may_have_thread())
        return false;
    struct raw_thread thread = {0};
    /* No handler may run here while the TLS is lent out. */
    uint64_t mask = os_block_signals(UINT64_MAX);
    thread.id = os_clone_thread(work, context, stack_top, os_thread_pointer(), &thread.running);
    for (uint32_t id; (id = __atomic_load_n(&thread.running, __ATOMIC_ACQUIRE));)
        os_wait_for_thread(&thread.running, id, 0);
    if (thread.id > 0)
        raw_thread_join(&thread, 0);
    os_restore_signals(mask);
    return thread.id > 0;
}
