/* The debug build sees each of the shim's system calls first. With HEAPSAMP_FAIL_MAPPING=N its N-th
 * request for memory fails, and with N+ so do all later ones. */
#include "common/proc_text.h"
#include "shim/base/debug/invariant.h"
#include "shim/base/environment.h"
#include "shim/base/lock.h"
#include "shim/base/private_files.h"

#include <errno.h>
#include <linux/futex.h>

#ifdef HEAPSAMP_DEBUG

static bool is_due_to_fail(void)
{
    static const char NOTICE[] = "heapsamp: failing a mapping\n";
    static uint64_t count;
    const char *setting = environment_get("HEAPSAMP_FAIL_MAPPING") ?: "";
    const uint64_t first = proc_text_number(&setting, 10),
                   number = __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
    if (number == first)
        os_write(2, NOTICE, sizeof NOTICE - 1);
    return number == first || (number > first && *setting == '+');
}

long os_debug_call(long number, const long arguments[OS_ARGUMENTS])
{
    /* os_probe's call opens nothing. */
    if (number == SYS_openat && arguments[0] != -1 && !private_files_are_unnoticed())
        invariant_fail("opened among threads", 0, (const char *)arguments[1]);
    /* A timed sleep could overwrite the deadline of the one that an attach has interrupted. */
    const struct timespec *timeout = (const struct timespec *)arguments[3];
    if (number == SYS_futex && arguments[1] == FUTEX_WAIT_PRIVATE && timeout)
        INVARIANT(!thread_self.holds_load_lock || !os_nanoseconds(*timeout));
    return (number == SYS_mmap || number == SYS_mremap) && is_due_to_fail() ? -ENOMEM : 0;
}

#endif
