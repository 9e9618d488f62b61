/* The entry by which `heapsamp attach` talks to the shim: see common/attach_request.h.
 *
 * It runs on a thread that was stopped at any instruction, with signals blocked. Other threads may
 * be waiting for that one while they hold any lock. So nothing that it calls may allocate, sleep or
 * wait for a lock. Where it cannot go on, it answers ATTACH_BUSY, and the tool comes again. */
#include "shim/base/run.h"
#include "shim/base/seccomp.h"
#include "shim/base/thread.h"
#include "shim/hooks/attach/cut_short.h"
#include "shim/hooks/attach/recording.h"
#include "shim/loader/elf_object.h"
#include "shim/loader/load_lock.h"
#include "shim/loader/substitute.h"
#include "shim/recording/time_session.h"

#include <errno.h>

#ifdef __x86_64__

/* It moves to the stack below the request, and keeps the x87, SSE, AVX and AVX-512 registers. The
 * program may have changed the rounding, or asked for floating-point traps. */
__asm__(".pushsection .text\n.globl heapsamp_attach\n.type heapsamp_attach, @function\n"
        "heapsamp_attach: push %rbp; mov %rsp, %rbp; lea -4096(%rdi), %rsp; and $-64, %rsp\n"
        "mov $0xe7, %eax; xor %edx, %edx; xsave64 (%rsp)\n"
        "movl $0x1f80, -8(%rsp); ldmxcsr -8(%rsp); call attach_enter\n"
        "mov $0xe7, %eax; xor %edx, %edx; xrstor64 (%rsp); leave; ret\n"
        ".size heapsamp_attach, . - heapsamp_attach\n.popsection");

/* Only the process can run the resolvers of memcpy and its kin. Nothing may call them before. */
static __attribute__((noinline)) void resolve_indirect(const uint64_t *places)
{
    for (int i = 0; i < ATTACH_MOST_INDIRECT && places[i]; i++)
        *(void **)places[i] = (*(void *(**)(void))places[i])();
}

static void adopt_filters(struct attach_request *request)
{
    struct sock_filter *steps = request->filter_steps;
    for (int i = 0; i < ATTACH_MOST_FILTERS && request->filter_lengths[i]; i++) {
        const struct sock_fprog program = {request->filter_lengths[i], steps};
        if (!seccomp_has_copy(&program))
            seccomp_add(&program, true);
        steps += program.len;
    }
}

static __attribute__((noinline)) void answer(struct attach_request *request)
{
    request->answer.status = ATTACH_BUSY;
    run.record.is_attached = true;
    elf_object_stand_alone();
    thread_id_offset = request->thread_id_offset;
    const bool is_in_shim = thread_self.busy || thread_self.locks_held;
    seccomp_start();
    if (!is_in_shim)
        adopt_filters(request);
    const enum load_lock_result locking = is_in_shim ? LOAD_LOCK_BUSY : load_lock_try();
    if (locking == LOAD_LOCK_NOT_FOUND)
        request->answer.status = ATTACH_UNKNOWN_LOADER;
    if (locking == LOAD_LOCK_TAKEN) {
        const bool was_busy = thread_enter();
        thread_self.may_not_wait = thread_self.holds_load_lock = true;
        substitute_include(request->saved_pointers, request->saved_pointer_count,
                           &request->registers);
        attach_recording_serve(request);
        substitute_include(NULL, 0, NULL);
        thread_self.may_not_wait = thread_self.holds_load_lock = false;
        thread_leave(was_busy);
        load_lock_release();
    }
    time_session_discard_signals();
    cut_short_mend(&request->registers, request->waited);
}

__attribute__((used)) void attach_enter(struct attach_request *request)
{
    if (request->version != ATTACH_VERSION || request->size != sizeof *request)
        return;
    resolve_indirect(request->indirect);
    const int saved = errno;
    answer(request);
    errno = saved;
}

#endif
