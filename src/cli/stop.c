#include "cli/stop.h"

#include <signal.h>

#include "util/memory.h"

static volatile sig_atomic_t is_asked;

static void note(int number)
{
    (void)number;
    is_asked = true;
}

void stop_listen(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        /* SA_RESETHAND lets a second signal end the tool at once. */
        struct sigaction old, action = {.sa_handler = note, .sa_flags = SA_RESTART | SA_RESETHAND};
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
}

bool stop_is_asked(void)
{
    return is_asked;
}
