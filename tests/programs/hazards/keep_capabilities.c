/* Changes user but keeps its capabilities, and then uses them to change group, as setpriv does.
 * libc aborts if that works on one thread and not on another. */
#include "hazard.h"
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

int main(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];
    leak_site();
    CHECK(syscall(SYS_capget, &header, sets) == 0 && prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) == 0);
    if (geteuid() != 0 || setresuid(65534, 65534, 65534) != 0)
        return 0;
    CHECK(syscall(SYS_capset, &header, sets) == 0);
    CHECK(setresgid(65534, 65534, 65534) == 0);
    CHECK(setresuid(0, 0, 0) == 0);
    return 0;
}
