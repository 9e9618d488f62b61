#include "shim/time/timed_threads.h"

#include "common/proc_text.h"
#include "shim/base/clock.h"
#include "shim/base/os.h"
#include "shim/base/pool.h"
#include "shim/base/thread.h"

#include <errno.h>

POOL_DEFINE(records, struct timed_thread, 6, 1U << 16);
static struct timed_thread *first_free;
static uint32_t adopted_count;
static __thread struct timed_thread *own __attribute__((tls_model("initial-exec")));

struct timed_thread *timed_threads_next(uint32_t *place)
{
    while (*place < pool_count(&records)) {
        struct timed_thread *thread = pool_at(&records, ++*place);
        if (__atomic_load_n(&thread->id, __ATOMIC_ACQUIRE))
            return thread;
    }
    return NULL;
}

static struct timed_thread *find(int id)
{
    struct timed_thread *thread;
    for (uint32_t place = 0; (thread = timed_threads_next(&place));)
        if (__atomic_load_n(&thread->id, __ATOMIC_RELAXED) == id)
            break;
    return thread;
}

struct timed_thread *timed_threads_self(void)
{
    if (thread_id_offset && thread_is_new())
        thread_self.id = 0;
    if (own && __atomic_load_n(&own->id, __ATOMIC_RELAXED) == thread_id())
        return own;
    return own = __atomic_load_n(&adopted_count, __ATOMIC_RELAXED) ? find(thread_id()) : NULL;
}

static struct timed_thread *add(int id, uintptr_t routine, bool is_adopted)
{
    struct timed_thread *thread = first_free ?: pool_prepare(&records);
    if (!thread)
        return NULL;
    if (first_free)
        first_free = thread->next_free;
    else
        pool_commit(&records);
    thread->timer = NULL;
    thread->routine = routine;
    thread->is_adopted = is_adopted;
    thread->has_signal_stack = false;
    thread->sleeper = (struct sleeper){0};
    thread->account = (struct thread_account){0};
    __atomic_fetch_add(&adopted_count, is_adopted, __ATOMIC_RELAXED);
    __atomic_store_n(&thread->id, id, __ATOMIC_RELEASE);
    return thread;
}

struct signal_stack *timed_threads_signal_stack(void)
{
    struct timed_thread *thread = timed_threads_self();
    return thread && (!thread->is_adopted || thread_id_offset) ? &thread->signal_stack : NULL;
}

struct timed_thread *timed_threads_add_self(uintptr_t routine)
{
    if ((own = add(thread_id(), routine, false)) && !thread_id_offset)
        own->has_signal_stack = signal_stack_give(&own->signal_stack);
    return own;
}

struct timed_thread *timed_threads_adopt(int id)
{
    return add(id, 0, true);
}

static void free_record(struct timed_thread *thread)
{
    __atomic_store_n(&thread->id, 0, __ATOMIC_RELEASE);
    thread->next_free = first_free;
    first_free = thread;
}

void timed_threads_remove(struct timed_thread *thread)
{
    if (thread->is_adopted)
        __atomic_fetch_sub(&adopted_count, 1, __ATOMIC_RELAXED);
    else if (thread == own)
        signal_stack_take_back(&thread->signal_stack);
    free_record(thread);
}

/* libc gives the kernel a list of robust mutexes for each of its threads. Any other, as the shim's
 * own, may have no TLS that a signal handler could use. */
static bool is_libcs(int id)
{
    void *list = NULL;
    size_t size;
    long result = OS_CALL(SYS_get_robust_list, id, &list, &size);
    return list || (result != 0 && result != -ESRCH && !thread_has_raw_sibling);
}

/* That list's head is in the descriptor. */
uintptr_t timed_threads_descriptor(int id)
{
    uintptr_t list = 0;
    size_t size;
    OS_CALL(SYS_get_robust_list, id, &list, &size);
    return list;
}

static void visit_if_unknown(int folder, const char *name, void *context)
{
    int id = (int)proc_text_number(&name, 10);
    (void)folder;
    if (id && !find(id) && is_libcs(id))
        (*(void (**)(int))context)(id);
}

void timed_threads_for_unknown(void (*visit)(int id))
{
    char entries[1024] __attribute__((aligned(8)));
    os_list_folder("/proc/self/task", entries, sizeof entries, visit_if_unknown, &visit);
}

uint64_t timed_threads_cpu(int id)
{
    return os_read_clock(id ? clock_of_thread(id) : CLOCK_THREAD_CPUTIME_ID);
}

void timed_threads_forget(void)
{
    first_free = NULL;
    adopted_count = 0;
    for (uint32_t place = pool_count(&records); place; place--) {
        struct timed_thread *thread = pool_at(&records, place);
        thread->is_sampling = false;
        if (thread_id_offset) /* an attach may have left one in use, by the thread that forked */
            thread->signal_stack.memory = NULL;
        if (thread != own)
            free_record(thread);
    }
    if (own)
        free_record(own); /* last, so that this thread gets it back */
    own = NULL;
}
