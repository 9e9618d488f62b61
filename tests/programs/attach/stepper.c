/* For each line of input, prints how many instructions 100 pairs of malloc and free take. It counts
 * them with the processor's trap flag, since valgrind cannot be attached to. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { PAIRS = 100, TRAP_FLAG = 0x100 };

static volatile long steps;
static void *volatile block;

static void on_step(int number)
{
    (void)number;
    steps++;
}

static __attribute__((noipa)) void allocate(void)
{
    for (int i = 0; i < PAIRS; i++) {
        block = malloc(32);
        free(block);
    }
}

int main(void)
{
    signal(SIGTRAP, on_step);
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (puts("ready"); getchar() != EOF; printf("%ld\n", steps)) {
        allocate();
        steps = 0;
        __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
        allocate();
        __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~TRAP_FLAG);
    }
    return 0;
}
