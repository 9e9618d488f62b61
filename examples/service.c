/* A small service with two leaks, a cache that levels off, and plenty of short-lived buffers, all
 * allocated through one wrapper. usage: service [SECONDS] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))

enum { CACHE_SLOTS = 2000, PAGE_SIZE = 8000, TURNS_PER_SECOND = 100, REQUESTS_PER_TURN = 40 };

struct session {
    long id;
    char user[500];
};

static char *cache[CACHE_SLOTS];
static struct session *volatile current_session;

NOINLINE static void *checked_alloc(size_t size)
{
    void *block = calloc(1, size);
    if (!block)
        abort();
    return block;
}

NOINLINE static void cache_page(long request, const char *page)
{
    char **slot = &cache[request % CACHE_SLOTS];
    free(*slot);
    *slot = checked_alloc(PAGE_SIZE);
    memcpy(*slot, page, PAGE_SIZE);
}

NOINLINE static void open_session(long request)
{
    struct session *session = checked_alloc(sizeof *session); /* never freed */
    session->id = request;
    current_session = session;
}

struct event {
    struct event *next;
    char text[200];
} * audit_log;

NOINLINE static void log_event(long request)
{
    struct event *event = checked_alloc(sizeof *event); /* kept, but the log is never trimmed */
    snprintf(event->text, sizeof event->text, "served %ld", request);
    event->next = audit_log;
    audit_log = event;
}

NOINLINE static void handle_request(long request)
{
    open_session(request);
    log_event(request);
    char *page = checked_alloc(PAGE_SIZE);
    snprintf(page, PAGE_SIZE, "<p>Request %ld</p>", request);
    cache_page(request, page);
    free(page);
}

int main(int argc, char **argv)
{
    const struct timespec pause = {0, 1000000000 / TURNS_PER_SECOND};
    double seconds = argc > 1 ? atof(argv[1]) : 4;
    long request = 0;
    for (int turn = 0; turn < seconds * TURNS_PER_SECOND; turn++) {
        for (int i = 0; i < REQUESTS_PER_TURN; i++)
            handle_request(request++);
        nanosleep(&pause, NULL);
    }
    printf("served %ld requests\n", request);
    return 0;
}
