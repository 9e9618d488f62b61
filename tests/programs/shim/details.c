/* Scenarios for what a site records beside its bytes. */
#include "heapsamp.h"
#include "scenario.h"
#include <dlfcn.h>
#include <sys/prctl.h>
#include <ucontext.h>

SITE(steady)
{
    leak(10, 100000);
}

SITE(spike)
{
    void *blocks[50];
    for (int i = 0; i < 50; i++)
        blocks[i] = keep(malloc(200000 + (size_t)i));
    for (int i = 0; i < 50; i++)
        free(blocks[i]);
}

SITE(late)
{
    leak(3, 100000);
}

SITE(slow)
{
    void *block = keep(malloc(10));
    usleep(120000);
    free(block);
}

static void history(void)
{
    steady(), spike(), slow(), late();
}

SITE(named)
{
    leak(1, 1000);
}

static void *renames_itself(void *arg)
{
    named();
    CHECK(pthread_setname_np(pthread_self(), "a b%\n") == 0);
    named(), named();
    CHECK(prctl(PR_SET_NAME, "by prctl") == 0);
    named(), named(), named();
    return arg;
}

static void names(void)
{
    join(start(renames_itself, NULL));
}

static char *arena;

SITE(from_pool)
{
    for (int i = 0; i < 100; i++)
        heapsamp_record_alloc(arena + 24L * i, 24);
    keep(arena);
}

SITE(pool)
{
    arena = (char *)keep(malloc(10000));
    from_pool();
    for (int i = 0; i < 30; i++)
        heapsamp_record_free(arena + 24L * i);
}

static void *call_plugin(const char *path, const char *name, size_t size)
{
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library != NULL);
    void *function = dlsym(library, name);
    keep(((void *(*)(size_t))function)(size));
    printf("%p\n", function);
    return library;
}

static void plugins(void)
{
    const char *names[] = {"first_plugin", "other_plugin"};
    for (volatile int i = 0; i < 21; i++) {
        void *library = call_plugin(scenario_arguments[i % 2], names[i % 2], 1000 + i % 2);
        if (i < 20)
            CHECK(dlclose(library) == 0);
    }
    CHECK(chdir("/") == 0);
}

NOINLINE static void recurse(int depth)
{
    if (depth)
        recurse(depth - 1);
    else
        leak(1, 1234);
    keep(NULL);
}

static void deep(void)
{
    recurse(300), recurse(3), recurse(300);
}

static void on_painted_stack(void)
{
    for (int i = 0; i < 3; i++)
        free(keep(malloc((size_t)2 << 30)));
}

/* Prints how deep a first sample, a snapshot and a free reach. */
static void stack_use(void)
{
    static char stack[64 << 10];
    static ucontext_t caller, callee;
    memset(stack, 1, sizeof stack);
    CHECK(getcontext(&callee) == 0);
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    callee.uc_link = &caller;
    makecontext(&callee, on_painted_stack, 0);
    CHECK(swapcontext(&caller, &callee) == 0);
    printf("%zu\n", sizeof stack - strspn(stack, "\1"));
}

SCENARIOS(SCENARIO(stack_use), SCENARIO(history), SCENARIO(names), SCENARIO(pool),
          SCENARIO(plugins), SCENARIO(deep))
