#include "shim/cpu/watchpoint.h"

#include "shim/base/os.h"
#include "shim/base/seccomp.h"
#include "shim/base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/mman.h>

struct request {
    uintptr_t address;
    int thread;
    long result; /* the ring's address, or minus an errno value */
};

/* The header's page, and one of records. Being read-only, it wraps around and never fills. */
static size_t ring_size(void)
{
    return 2 * os_page_size();
}

static void open_ring(void *context)
{
    static struct perf_event_attr event = {.type = PERF_TYPE_BREAKPOINT,
                                           .size = sizeof event,
                                           .sample_period = 1,
                                           .exclude_kernel = true,
                                           .exclude_hv = true,
                                           .bp_type = HW_BREAKPOINT_W,
                                           .bp_len = HW_BREAKPOINT_LEN_4};
    struct request *request = context;
    event.bp_addr = request->address;
    const long file = request->result =
        OS_CALL(SYS_perf_event_open, &event, request->thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (file < 0)
        return;
    const struct f_owner_ex owner = {F_OWNER_TID, request->thread};
    request->result = OS_CALL(SYS_fcntl, file, F_SETOWN_EX, &owner)
                          ?: OS_CALL(SYS_fcntl, file, F_SETSIG, CPU_TIMER_SETUID_SIGNAL)
                          ?: OS_CALL(SYS_fcntl, file, F_SETFL, O_ASYNC)
                          ?: OS_CALL(SYS_mmap, NULL, ring_size(), PROT_READ, MAP_SHARED, file, 0);
    os_close((int)file);
}

int watchpoint_set(struct watchpoint *point, uintptr_t address, cpu_timer_listener *listener)
{
#ifndef __x86_64__
    return ENOTSUP; /* elsewhere the trap comes before the write */
#endif
    /* A filter that cannot be read might kill for the call. */
    if (seccomp_has_inherited_filter() || !cpu_timer_listen(listener))
        return EPERM;
    struct request request = {address, thread_id(), -EAGAIN};
    os_with_files(open_ring, &request);
    if (request.result < 0)
        return (int)-request.result;
    *point = (struct watchpoint){(void *)request.result, os_pid(), request.thread};
    return 0;
}

/* A forked child has neither the event nor its mapping. */
uint64_t watchpoint_writes(const struct watchpoint *point)
{
    if (point->thread != thread_id() || point->process != os_pid())
        return 0;
    return __atomic_load_n(&point->ring->data_head, __ATOMIC_RELAXED) /
           sizeof(struct perf_event_header);
}

void watchpoint_clear(struct watchpoint *point)
{
    if (point->ring && point->process == os_pid())
        OS_CALL(SYS_munmap, point->ring, ring_size());
    *point = (struct watchpoint){0};
}
