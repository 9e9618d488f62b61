/* A fiber's stack is filled with a pattern, as runtimes do to measure how much of it is used. Its
 * first frame has no caller, so an unwinder finds the pattern there. */
#include "hazard.h"

enum { SIZE = 1 << 18 };

static void fiber(void)
{
    leak_site();
    exit(0);
}

int main(void)
{
    char *stack = memset(malloc(SIZE), 0xa5, SIZE);
#ifdef __x86_64__
    __asm__ volatile("mov %0, %%rsp; jmp *%1" ::"r"(stack + SIZE - 72), "r"(fiber) : "memory");
#else
    __asm__ volatile("mov sp, %0; ldr x30, [sp]; mov x16, %1; br x16" ::"r"(stack + SIZE - 64),
                     "r"(fiber)
                     : "x16", "x30", "memory");
#endif
    return 1;
}
