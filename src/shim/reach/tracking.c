#include "shim/reach/tracking.h"

#include "shim/base/os.h"
#include "shim/base/seccomp.h"
#include "shim/base/thread.h"

enum {
    BYTES_AT_ONCE = 1 << 20,
    LARGEST_SEARCHED = 1 << 20, /* anything larger is most likely fresh from the kernel */
    COUNTERS = 64,
    WAIT_STEP = 200000,
    MOST_SCAN_WAITS = 1000,
    MOST_RESIZE_WAITS = 5 * MOST_SCAN_WAITS, /* in case the scanning thread has been suspended */
};

bool tracking_is_on;

/* Reallocs under way, spread over cache lines by thread. */
static struct {
    uint32_t count;
} __attribute__((aligned(64))) resizes[COUNTERS];

static uint32_t are_resizes_held;

/* tcmalloc's function allocates when it is first called, and must not be entered again from there.
 */
size_t tracking_ask_first(struct sizer *sizer, void *block)
{
    static bool is_asking;
    if (!sizer->found || __atomic_exchange_n(&is_asking, true, __ATOMIC_ACQUIRE))
        return 0;
    size_t size = sizer->found(block);
    __atomic_store_n(&sizer->ask, sizer->found, __ATOMIC_RELAXED);
    __atomic_store_n(&is_asking, false, __ATOMIC_RELEASE);
    return size;
}

void tracking_start(void)
{
    tracking_is_on = true;
}

/* Reading an untouched page does not make it resident. */
static void clear_if_dirty(char *start, size_t size)
{
    if (size && (start[0] || memcmp(start, start + 1, size - 1) != 0))
        memset(start, 0, size);
}

static void clear_pages(char *first, size_t count, size_t page)
{
    uint8_t is_resident[BYTES_AT_ONCE / OS_SMALLEST_PAGE];
    const size_t at_once = BYTES_AT_ONCE / page;
    bool may_ask = !seccomp_has_inherited_filter() && !seccomp_has_own_filter();
    for (size_t done = 0; done < count; done += at_once) {
        size_t part = count - done < at_once ? count - done : at_once;
        char *start = first + done * page;
        bool is_known = may_ask && OS_CALL(SYS_mincore, start, part * page, is_resident) == 0;
        if (!is_known && done * page >= LARGEST_SEARCHED)
            return;
        for (size_t i = 0; i < part; i++)
            if (!is_known || is_resident[i] & 1)
                clear_if_dirty(start + i * page, page);
    }
}

void tracking_clear_large(char *start, size_t size)
{
    if (size < OS_SMALLEST_PAGE) {
        clear_if_dirty(start, size);
        return;
    }
    size_t page = os_page_size(), head = -(uintptr_t)start & (page - 1);
    head = head < size ? head : size;
    size_t pages = (size - head) / page;
    clear_if_dirty(start, head);
    clear_pages(start + head, pages, page);
    clear_if_dirty(start + head + pages * page, size - head - pages * page);
}

static uint32_t *own_counter(void)
{
    return &resizes[((uintptr_t)&thread_self >> 12) * 0x9e3779b97f4a7c15UL >> 58].count;
}

static void wait_a_step(void)
{
    os_wait(&are_resizes_held, true, WAIT_STEP);
}

size_t tracking_begin_resize(void *block)
{
    for (int waits = 0; !thread_self.resize_depth; waits++) {
        __atomic_fetch_add(own_counter(), 1, __ATOMIC_SEQ_CST);
        if (!__atomic_load_n(&are_resizes_held, __ATOMIC_SEQ_CST))
            break;
        __atomic_fetch_sub(own_counter(), 1, __ATOMIC_SEQ_CST);
        if (waits == MOST_RESIZE_WAITS)
            tracking_allow_resizes();
        wait_a_step();
    }
    thread_self.resize_depth++;
    size_t old_size = starts_size((uintptr_t)block);
    tracking_remove(block);
    return old_size;
}

void tracking_end_resize(struct sizer *sizer, void *block, size_t old_size, bool was_freed,
                         void *result, size_t size)
{
    if (old_size && !was_freed)
        starts_add((uintptr_t)block, old_size);
    tracking_add(sizer, result, size, block && !old_size ? TRACKING_KEEP_ALL : old_size);
    if (!--thread_self.resize_depth)
        __atomic_fetch_sub(own_counter(), 1, __ATOMIC_RELEASE);
}

bool tracking_hold_resizes(void)
{
    __atomic_store_n(&are_resizes_held, true, __ATOMIC_SEQ_CST);
    for (int i = 0, waits = 0; i < COUNTERS && !thread_self.resize_depth; i++) {
        while (__atomic_load_n(&resizes[i].count, __ATOMIC_SEQ_CST)) {
            if (++waits > MOST_SCAN_WAITS)
                return false;
            wait_a_step();
        }
    }
    return !thread_self.resize_depth;
}

bool tracking_are_resizes_held(void)
{
    return __atomic_load_n(&are_resizes_held, __ATOMIC_SEQ_CST);
}

void tracking_allow_resizes(void)
{
    __atomic_store_n(&are_resizes_held, false, __ATOMIC_SEQ_CST);
}

void tracking_reset_after_fork(void)
{
    /* A block that another thread was moving belongs to nobody here. */
    for (int i = 0; i < COUNTERS; i++)
        if (resizes[i].count)
            resizes[i].count = 0;
    if (thread_self.resize_depth)
        *own_counter() = 1;
    tracking_allow_resizes();
}
