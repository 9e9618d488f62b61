#include "shim/reach/tracking.h"

#include "shim/base/os.h"
#include "shim/base/seccomp.h"
#include "shim/base/thread.h"
#include "shim/reach/call_tree.h"
#include "shim/reach/leads.h"
#include "shim/reach/overwrites.h"

enum {
    BYTES_AT_ONCE = 1 << 20,
    LARGEST_SEARCHED = 1 << 20, /* anything larger is most likely fresh from the kernel */
    MOST_PROBES = 8,
};

bool tracking_is_on;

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

static bool is_uniform(const char *start, size_t size)
{
    return memcmp(start, start + 1, size - 1) == 0;
}

/* Reading an untouched page does not make it resident. */
static void clear_if_dirty(char *start, size_t size)
{
    if (size && (start[0] || !is_uniform(start, size)))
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

void tracking_clear_slowly(char *start, size_t requested, size_t size)
{
    if (requested && start[0] && is_uniform(start, requested)) {
        start += requested;
        size -= requested;
    }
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

static struct span *post_notice(struct span block)
{
    const size_t first = ((uintptr_t)&thread_self >> 12) * 0x9e3779b97f4a7c15UL >> 32;
    for (size_t i = 0; i < MOST_PROBES; i++) {
        struct span *notice = &guide.moves[(first + i) % GUIDE_MOVES].block;
        if (__atomic_compare_exchange_n(&notice->start, &(uintptr_t){0}, block.start, false,
                                        __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            __atomic_store_n(&notice->end, block.end, __ATOMIC_RELEASE);
            return notice;
        }
    }
    return NULL;
}

static void remove_notice(struct span *notice)
{
    __atomic_store_n(&notice->end, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&notice->start, 0, __ATOMIC_RELEASE);
}

struct resize tracking_begin_resize(struct sizer *sizer, void *block)
{
    const size_t recorded = starts_size((uintptr_t)block);
    if (!recorded)
        return (struct resize){0};
    /* The record may be of an earlier block that was freed past the hooks. */
    const size_t usable = tracking_usable_size(sizer, block),
                 size = usable > recorded ? usable : recorded;
    struct span *notice = post_notice((struct span){(uintptr_t)block, (uintptr_t)block + size});
    if (overwrites_follows(block))
        overwrites_end();
    const struct block_tag *tag = starts_tag((uintptr_t)block);
    const uint16_t slack =
        tag && block_table_has_slack((uintptr_t)block, recorded) ? tag->slack : 0;
    return (struct resize){size, notice, {(uint16_t)leads_outlive(tracking_remove(block)), slack}};
}

void tracking_end_resize(struct resize resize, void *block, bool was_freed)
{
    if (resize.old_size && !was_freed)
        starts_add((uintptr_t)block, resize.old_size, resize.tag);
    if (resize.notice)
        remove_notice(resize.notice);
}

void tracking_reset_after_fork(void)
{
    call_tree_start_anew();
    overwrites_reset_after_fork();
    for (size_t i = 0; i < GUIDE_MOVES; i++)
        if (guide.moves[i].block.start)
            remove_notice(&guide.moves[i].block);
}
