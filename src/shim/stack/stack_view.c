#include "shim/stack/stack_view.h"

#include "shim/base/os.h"
#include "shim/loader/elf_object.h"

#include <sys/uio.h>

enum { GRANULE = STACK_VIEW_GRANULE, FARTHEST_GROWTH = 16 << 20 };

static uintptr_t round_down(uintptr_t address)
{
    return address & ~(uintptr_t)(GRANULE - 1);
}

/* Another thread's TLS lies at the top of the mapping that holds its stack. */
static uintptr_t own_stack_top(void)
{
    const uintptr_t top =
        thread_id() == os_pid() ? elf_object_first_stack() : (uintptr_t)&thread_self;
    return round_down(top) + GRANULE;
}

/* `sp` is on the thread's own stack if no guard page lies between it and the part we know. */
bool stack_view_extend_own(uintptr_t sp)
{
    struct thread_state *self = &thread_self;
    if (!self->stack_high) {
        self->stack_low = own_stack_top();
        __atomic_signal_fence(__ATOMIC_SEQ_CST); /* a CPU sample must not see a range from 0 */
        self->stack_high = self->stack_low;
    }
    if (sp <= self->stack_floor || sp >= self->stack_low || self->stack_low - sp > FARTHEST_GROWTH)
        return false;
    for (uintptr_t page = round_down(sp) + GRANULE; page < self->stack_low; page += GRANULE) {
        if (!os_is_readable(page)) {
            self->stack_floor = page;
            return false;
        }
    }
    self->stack_low = round_down(sp);
    return true;
}

/* The kernel copies as far as the first page that it cannot read. */
static __attribute__((noinline)) bool copy_from(struct stack_view *view, uintptr_t address)
{
    struct iovec to = {view->copy, STACK_VIEW_COPY_SIZE}, from = {(void *)address, to.iov_len};
    long length = OS_CALL(SYS_process_vm_readv, thread_id(), &to, 1, &from, 1);
    view->low = address;
    view->high = address + (length > 0 ? (uintptr_t)length : 0);
    return length > 0;
}

bool stack_view_probe(struct stack_view *view, uintptr_t address)
{
    if (view->copy)
        return copy_from(view, address);
    if (!os_is_readable(address))
        return false;
    if (!view->is_own) {
        view->low = round_down(address);
        view->high = view->low + GRANULE;
    }
    return true;
}

bool stack_view_has_room(uintptr_t bytes)
{
    uintptr_t sp = (uintptr_t)__builtin_frame_address(0);
    struct stack_view view = stack_view_open(sp);
    for (uintptr_t page = view.low; view.is_own && page > sp - bytes;) {
        page -= GRANULE;
        if (!os_is_readable(page))
            return false;
    }
    return view.is_own;
}
