/* Allocates below frames of every awkward kind. A block's size says where it came from. */
#include "scenario.h"
#include <alloca.h>
#include <signal.h>

static int compare(const void *a, const void *b)
{
    leak(1, 1001);
    return *(const int *)a - *(const int *)b;
}

SITE(through_qsort)
{
    int values[] = {5, 3, 9, 1, 7, 2, 8};
    qsort(values, 7, sizeof *values, compare);
    keep(values);
}

static void on_signal(int number)
{
    (void)number;
    leak(1, 1002);
}

SITE(through_signal)
{
    static char other_stack[64 << 10];
    stack_t stack = {.ss_sp = other_stack, .ss_size = sizeof other_stack};
    CHECK(sigaltstack(&stack, NULL) == 0);
    for (int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
        struct sigaction action = {.sa_handler = on_signal, .sa_flags = flags};
        CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    }
}

NOINLINE static void below_alloca(size_t size, int depth)
{
    keep(alloca(size));
    if (depth)
        below_alloca(size * 3 % 1000, depth - 1);
    leak(1, 1003);
}

NOINLINE static void realigned(size_t size, long a, long b, long c, long d, long e, long f, long g,
                               long h)
{
    char wide[64] __attribute__((aligned(64)));
    keep(wide), keep(alloca(size));
    leak((int)(a + b + c + d + e + f + g + h), 1004);
}

SITE(huge_frame)
{
    char frame[1 << 20];
    keep(frame);
    leak(1, 1005);
}

/* Two callers with frames of one size, so that the same stack slots hold different callers. */
#define CALLER(name)                                                                               \
    NOINLINE static void name(unsigned path, int depth)                                            \
    {                                                                                              \
        wander(path, depth);                                                                       \
        keep(#name);                                                                               \
    }

static void wander(unsigned path, int depth);
CALLER(left)
CALLER(right)

NOINLINE static void shifted(unsigned path, int depth)
{
    keep(alloca(path % 3 * 16));
    wander(path, depth);
}

NOINLINE static void wander(unsigned path, int depth)
{
    if (!depth)
        free(keep(malloc(1006)));
    else
        (path % 3 == 0 ? left : path % 3 == 1 ? right : shifted)(path / 3, depth - 1);
    keep(NULL);
}

#ifdef __x86_64__
/* Its frame is found through a register that the walker does not usually follow. */
void by_other_register(void (*work)(void));
__asm__(".pushsection .text\n"
        ".type by_other_register, @function\n"
        "by_other_register:\n"
        "  .cfi_startproc\n"
        "  push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16\n"
        "  mov %rsp, %rbx; .cfi_def_cfa_register %rbx\n"
        "  sub $160, %rsp; call *%rdi; mov %rbx, %rsp; pop %rbx; ret\n"
        "  .cfi_endproc\n"
        ".size by_other_register, . - by_other_register\n"
        ".popsection");
#else
#define by_other_register(work) work()
#endif

SITE(below_assembly)
{
    leak(1, 1007);
}

static void *everything(void *arg)
{
    through_qsort(), through_signal(), below_alloca(100, 5), huge_frame();
    realigned(100, 1, 0, 0, 0, 0, 0, 0, 0);
    by_other_register(below_assembly);
    unsigned seed = 1;
    for (int i = 0; i < 3000; i++)
        wander((unsigned)rand_r(&seed), 2 + i % 7 / 2);
    return arg;
}

int main(void)
{
    everything(NULL);
    join(start(everything, NULL));
    return 0;
}
