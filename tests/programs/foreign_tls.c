/* Replaces libc's thread pointer and stays a while, as a Go program without cgo does. */
#include <sys/syscall.h>
#include <time.h>

#ifdef __x86_64__
#include <asm/prctl.h>

static inline __attribute__((always_inline)) void raw_call(long number, long first, long second)
{
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second) : "rcx", "r11", "memory");
}
#endif

int main(void)
{
#ifdef __x86_64__
    static const struct timespec pause = {1, 0};
    static volatile char area[2 << 16] __attribute__((aligned(64)));
    raw_call(SYS_arch_prctl, ARCH_SET_FS, (long)(area + (1 << 16)));
    for (volatile int i = 0; i < 30000000; i++)
        continue;
    raw_call(SYS_nanosleep, (long)&pause, 0);
    int is_touched = 0;
    for (size_t i = 0; i < sizeof area; i++)
        is_touched |= area[i] != 0;
    raw_call(SYS_exit_group, is_touched, 0);
#endif
    return 0;
}
