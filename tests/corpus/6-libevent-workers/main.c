// A master with a large table forks three libevent workers. The last also keeps statistics in
// jansson.
#include <event2/event.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct event_base *base;
static json_t *history;
char *table;
static int ticks;

static void record_latency(int request)
{
    // Leak: the history is never trimmed.
    json_array_append_new(
        history, json_pack("{s:i,s:f,s:s}", "id", request, "ms", 0.25, "route", "/search"));
}

static void on_tick(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what, (void)context;
    for (int i = 0; i < 30; i++) {
        json_t *reply = json_pack("{s:i}", "id", i);
        free(json_dumps(reply, 0));
        json_decref(reply);
        if (history)
            record_latency(ticks * 30 + i);
    }
    if (++ticks == 300)
        event_base_loopbreak(base);
}

static void work(int keeps_statistics)
{
    base = event_base_new();
    history = keeps_statistics ? json_array() : NULL;
    struct event *timer = event_new(base, -1, EV_PERSIST, on_tick, NULL);
    event_add(timer, &(struct timeval){.tv_usec = 5000});
    event_base_dispatch(base);
    event_free(timer);
    event_base_free(base);
    exit(0);
}

int main(void)
{
    int ended = 0;
    table = memset(malloc(24 << 20), 1, 24 << 20);
    for (int i = 0; i < 3; i++)
        if (fork() == 0)
            work(i == 2);
    for (int status; wait(&status) > 0;)
        ended += status == 0;
    printf("workers %d\n", ended);
}
