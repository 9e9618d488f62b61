/* Lets seccomp kill it at any system call but the few that an allocator and a file need.
 * The profiler must make no other, and still write its snapshot. */
#include "../shim/filter.h"

int main(void)
{
    static const int ALLOWED[] = {SYS_read, SYS_write,  SYS_openat,  SYS_close,      SYS_brk,
                                  SYS_mmap, SYS_munmap, SYS_madvise, SYS_exit_group, SYS_getrandom};
    churn(32);
    confine(ALLOWED, sizeof ALLOWED / sizeof *ALLOWED, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS,
            1);
    churn(2000);
    leak_site();
    return 0;
}
