#include "process/attach/timeout.h"

#include <sched.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/proc_text.h"
#include "common/units.h"

enum { STAT_PROCESSOR = 39, RED_ZONE = 128, CLOCK_TOLERANCE = 1000 /* One part in so many. */ };

static const char *sched_value(const char *text, const char *key)
{
    const char *line = text ? strstr(text, key) : NULL, *colon = line ? strchr(line, ':') : NULL;
    return colon ? colon + 1 : "0";
}

struct timeout_sleep timeout_observe(pid_t id)
{
    char *sched = process_file(id, "sched", NULL), *stat = process_file(id, "stat", NULL);
    struct timeout_sleep sleep = {
        (uint64_t)(strtod(sched_value(sched, "\nse.exec_start"), NULL) * MILLISECOND),
        strtoull(sched_value(sched, "\nnr_voluntary_switches"), NULL, 10),
        stat ? (int)proc_text_stat_number(stat, STAT_PROCESSOR) : 0};
    free(sched);
    free(stat);
    return sleep;
}

/* Each processor's clock leaves out the time of its interrupts and of the hypervisor, so clocks
 * drift apart. The tool goes to that processor, and asks when it last ran itself. 0 if it may not.
 */
static uint64_t read_clock_of(int processor)
{
    cpu_set_t usual, only;
    CPU_ZERO(&only);
    CPU_SET(processor, &only);
    if (sched_getaffinity(0, sizeof(usual), &usual) != 0 ||
        sched_setaffinity(0, sizeof(only), &only) != 0)
        return 0;
    process_clock(CLOCK_THREAD_CPUTIME_ID); /* It brings the record up to date. */
    const uint64_t now = timeout_observe(getpid()).last_ran;
    sched_setaffinity(0, sizeof(usual), &usual);
    return now;
}

uint64_t timeout_began(pid_t id, struct timeout_sleep before)
{
    /* The stop counts as one sleep. After more, the thread is in a later wait. */
    const bool is_same = before.last_ran && timeout_observe(id).count == before.count + 1;
    const uint64_t now = is_same ? read_clock_of(before.processor) : 0,
                   waited = now > before.last_ran ? now - before.last_ran : 0;
    return process_now() - (waited - waited / CLOCK_TOLERANCE);
}

static bool takes_milliseconds(const struct user_regs_struct *registers)
{
    return registers->orig_rax == SYS_epoll_wait || registers->orig_rax == SYS_epoll_pwait;
}

/* The argument that points to the call's timespec, or NULL. */
static unsigned long long *timespec_argument(struct user_regs_struct *registers)
{
    const uint64_t number = registers->orig_rax;
    return number == SYS_rt_sigtimedwait                            ? &registers->rdx
           : number == SYS_epoll_pwait2 || number == SYS_semtimedop ? &registers->r10
                                                                    : NULL;
}

uint64_t timeout_deadline(const struct image *image, const struct user_regs_struct *registers,
                          uint64_t began)
{
    /* Code that makes the call inline may count on finding its arguments unchanged afterwards. */
    if (!image_is_libc_code(image, registers->rip))
        return 0;
    if (takes_milliseconds(registers))
        return (int)registers->r10 > 0 ? began + (int)registers->r10 * MILLISECOND : 0;
    struct user_regs_struct copy = *registers;
    const unsigned long long *argument = timespec_argument(&copy);
    struct timespec timeout;
    return argument && image_fetch(image, *argument, &timeout, sizeof(timeout)) &&
                   timeout.tv_sec < INT32_MAX
               ? began + timeout.tv_sec * NANOSECONDS_PER_SECOND + timeout.tv_nsec
               : 0;
}

void timeout_shorten(pid_t id, struct user_regs_struct *registers, uint64_t deadline)
{
    const uint64_t now = process_now(), left = deadline > now ? deadline - now : 0;
    unsigned long long *argument = timespec_argument(registers);
    if (takes_milliseconds(registers))
        registers->r10 = (left + MILLISECOND - 1) / MILLISECOND;
    /* The program's own timespec stays as it is. libc's wrappers leave the far end of the red zone
     * unused, and no signal frame lands there. */
    struct timespec timeout = {(time_t)(left / NANOSECONDS_PER_SECOND),
                               (long)(left % NANOSECONDS_PER_SECOND)};
    const struct iovec place = {(void *)(registers->rsp - RED_ZONE), sizeof(timeout)};
    if (argument && process_vm_writev(id, &(struct iovec){&timeout, sizeof(timeout)}, 1, &place, 1,
                                      0) == sizeof(timeout))
        *argument = (uintptr_t)place.iov_base;
}
