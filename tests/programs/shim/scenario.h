/* For programs that act out one of several scenarios, named by their first argument. */
#ifndef SCENARIO_H
#define SCENARIO_H

#include "../hazards/hazard.h"

struct scenario {
    const char *name;
    void (*act)(void);
};

/* A function that shows in stacks under its own name. */
#define SITE(name) NOINLINE static void name(void)

static char **scenario_arguments;

#define SCENARIO(name)                                                                             \
    {                                                                                              \
#name, name                                                                                \
    }

#define SCENARIOS(...)                                                                             \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        static const struct scenario all[] = {__VA_ARGS__};                                        \
        scenario_arguments = argv + 2;                                                             \
        for (size_t i = 0; argc > 1 && i < sizeof all / sizeof *all; i++) {                        \
            if (strcmp(argv[1], all[i].name) == 0) {                                               \
                all[i].act();                                                                      \
                return 0;                                                                          \
            }                                                                                      \
        }                                                                                          \
        CHECK(!"no such scenario");                                                                \
    }

/* Lets the test take a turn: says "ready", and waits for a line. */
static inline void meet_test(void)
{
    char byte = 0;
    CHECK(write(1, "ready\n", 6) == 6);
    while (byte != '\n' && read(0, &byte, 1) != 0)
        continue;
}

static inline __attribute__((always_inline)) void leak(int count, size_t size)
{
    for (int i = 0; i < count; i++)
        CHECK(keep(malloc(size)) != NULL);
}

#endif
