/* For each line on stdin, it opens sessions that it never closes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct session {
    char *name, *buffer, state[600];
    struct session *next;
} *volatile sessions;

__attribute__((noinline)) static void open_session(void)
{
    struct session *session = memset(malloc(sizeof *session), 1, sizeof *session);
    session->name = memset(malloc(700), 1, 700);
    session->buffer = memset(malloc(900), 1, 900);
    session->next = sessions;
    sessions = session;
}

int main(void)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    for (puts("ready"); getchar() != EOF; puts("done"))
        for (int i = 0; i < 100; i++)
            open_session();
    return 0;
}
