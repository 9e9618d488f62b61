/* Single-steps through malloc, the shim, the loader and half-built frames, and has a sample strike
 * at each instruction. Prints how many there were, and how many of their stacks reached `stepped`.
 */
#include <alloca.h>
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "heapsamp-profiler.h"
#include "spending.h"

enum { TRAP_FLAG = 0x100, SAMPLE_SIGNAL = 33, MOST_FRAMES = 128 };

static volatile int is_stepping;
static void *caller;
static long steps, whole;

static void on_step(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = is_stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
    /* Held back until this handler returns, so that it strikes the same instruction. */
    uint64_t held = 1UL << (SAMPLE_SIGNAL - 1);
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &held, NULL, sizeof held);
    syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), SAMPLE_SIGNAL,
            &(siginfo_t){.si_code = SI_TIMER});

    void *frames[MOST_FRAMES];
    int count = ProfilerGetStackTrace(frames, MOST_FRAMES, 0, context);
    steps++;
    for (int i = 0; i < count; i++)
        whole += frames[i] == caller;
}

static jmp_buf way_back;

NAMED void odd_frames(size_t size)
{
    volatile char aligned[64] __attribute__((aligned(64))), *sized = alloca(size);
    aligned[0] = sized[0] = 1;
    if (aligned[0])
        longjmp(way_back, 1);
}

NAMED void stepped(const char *library)
{
    caller = __builtin_return_address(0);
    is_stepping = 1;
    CHECK(raise(SIGTRAP) == 0);
    for (size_t size = 1; size < 1 << 20; size *= 8) {
        void *volatile block = malloc(size);
        free(realloc(block, 2 * size));
    }
    if (!setjmp(way_back))
        odd_frames(40000);
    for (int i = 0; i < 2; i++) {
        void *handle = dlopen(library, RTLD_LAZY);
        CHECK(handle && dlclose(handle) == 0);
    }
    is_stepping = 0;
    KEEP_FRAME();
}

int main(int count, char **words)
{
    CHECK(count == 2 && ProfilerStart("steps.prof"));
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    stepped(words[1]);
    struct ProfilerState state;
    ProfilerGetCurrentState(&state);
    report("steps", steps);
    report("whole", whole);
    report("samples", state.samples_gathered);
    return 0;
}
