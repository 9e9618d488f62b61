/* Runs under seccomp. The first argument is a list of system calls by number, with commas. */
#include "filter.h"
#include "scenario.h"

static void allow_only(unsigned others)
{
    int calls[MOST_LISTED], count = 0;
    for (char *rest = scenario_arguments[0]; *rest; rest += *rest == ',')
        calls[count++] = (int)strtol(rest, &rest, 10);
    confine(calls, count, SECCOMP_RET_ALLOW, others, 0);
}

SITE(before_filter)
{
    leak(1, 1111);
}

/* Its frame is on pages of the stack that no sample has seen. */
SITE(under_filter)
{
    char room[40000];
    keep(room);
    leak(100, 10000);
}

static void killing(void)
{
    before_filter();
    allow_only(SECCOMP_RET_KILL_PROCESS);
    under_filter();
}

static void refusing(void)
{
    before_filter();
    allow_only(SECCOMP_RET_ERRNO | EPERM);
    under_filter();
}

static void *confine_this_thread(void *unused)
{
    killing();
    return unused;
}

static void one_thread(void)
{
    join(start(confine_this_thread, NULL));
    under_filter();
}

static void strict(void)
{
    void *block = keep(malloc(1000));
    before_filter();
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    free(block);
    leak(10, 100);
    syscall(SYS_exit, 0);
}

SITE(spend)
{
    for (volatile int i = 0; i < 200000000; i++)
        continue;
}

static void spending(void)
{
    allow_only(SECCOMP_RET_KILL_PROCESS);
    spend();
}

/* As a container's runtime or a service manager does. */
static void launcher(void)
{
    allow_only(SECCOMP_RET_KILL_PROCESS);
    CHECK(execvp(scenario_arguments[1], scenario_arguments + 1) == 0);
}

SCENARIOS(SCENARIO(killing), SCENARIO(refusing), SCENARIO(one_thread), SCENARIO(strict),
          SCENARIO(spending), SCENARIO(launcher))
