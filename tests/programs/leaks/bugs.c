/* One kind of leak, or of healthy growth, for each name. Usage: bugs NAME */
#include "pace.h"

#include <jansson.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { STEPS = 4000 };
#define SECONDS 0.8

struct entry {
    struct entry *next;
    char *text;
    char padding[240];
};

struct entry *journal;
json_t *catalogue;

static NAMED void lose_a_few(int step)
{
    if (step < 10)
        keep(malloc(100));
}

static NAMED void lose_rarely(int step)
{
    for (int i = 0; i < 1000; i++) {
        void *body = keep(malloc(500));
        if (i || step % 2)
            free(body);
    }
}

static NAMED void describe(struct entry *entry)
{
    entry->text = keep(calloc(1, 600));
}

static NAMED void attach_note(struct entry *entry)
{
    struct entry *note = calloc(1, sizeof(*note));
    note->next = entry->next;
    entry->next = keep(note);
}

static NAMED void lose_an_object(int step)
{
    (void)step;
    struct entry *entry = keep(calloc(1, 16));
    describe(entry);
    attach_note(entry);
    attach_note(entry);
    keep(entry);
}

static NAMED void lose_two_things(int step)
{
    (void)step;
    keep(malloc(1000));
    keep(malloc(300));
}

static NAMED void lose_a_librarys_object(int step)
{
    (void)step;
    keep(json_loads("{\"items\": [1, 2.5, \"three\"], \"owner\": {\"name\": \"someone\"}}", 0,
                    NULL));
}

static NAMED void keep_in_a_library(int step)
{
    catalogue = catalogue ?: json_array();
    json_array_append_new(catalogue, json_pack("{si ss}", "step", step, "state", "done"));
    __asm__ volatile(""); /* A tail call would leave this function no frame. */
}

static NAMED void record(void)
{
    struct entry *entry = calloc(1, sizeof(*entry));
    entry->next = journal;
    journal = entry;
}

static NAMED void by_day(void)
{
    record();
    keep(NULL);
}

static NAMED void by_night(void)
{
    record();
    keep(NULL);
}

static NAMED void keep_for_changing_callers(int step)
{
    (step < STEPS / 2 ? by_day : by_night)();
}

static NAMED void keep_with_members(int step)
{
    (void)step;
    struct entry *entry = calloc(1, sizeof(*entry));
    describe(entry);
    entry->next = journal;
    journal = entry;
}

static sem_t finished;
static pid_t latest_thread;

static void *work(void *detaches)
{
    if (detaches)
        pthread_detach(pthread_self());
    latest_thread = gettid();
    sem_post(&finished);
    return NULL;
}

static NAMED pthread_t start_thread(void *detaches)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    if (pthread_create(&thread, &attributes, work, detaches) != 0)
        abort();
    sem_wait(&finished);
    return thread;
}

static NAMED void forget_threads(int step)
{
    static pid_t threads[STEPS / 20];
    if (step % 20 == 0) {
        start_thread(NULL);
        threads[step / 20] = latest_thread;
    }
    /* One that has yet to end at the exit is rightly not counted. */
    for (int i = 0; step == STEPS - 1 && i < STEPS / 20; i++)
        while (tgkill(getpid(), threads[i], 0) == 0)
            sched_yield();
}

/* In every way, and some long after they have ended. */
static NAMED void release_threads(int step)
{
    static pthread_t late[STEPS / 40];
    if (step % 40 == 0) {
        pthread_join(start_thread(NULL), NULL);
        pthread_detach(start_thread(NULL));
        start_thread(late);
        if (step < STEPS / 4)
            late[step / 40] = start_thread(NULL);
    }
    for (int i = 0; step == STEPS / 2 && i < STEPS / 4 / 40; i++)
        while (pthread_tryjoin_np(late[i], NULL) != 0)
            continue;
}

static NAMED void reserve_untouched(int step)
{
    static void *reserved, *used;
    if (!step) {
        reserved = malloc(256 << 20);
        used = memset(malloc(16 << 20), 1, 16 << 20);
    }
    keep(&reserved);
    keep(&used);
}

static const struct {
    const char *name;
    void (*step)(int step);
} bugs[] = {
/* clang-format off */
#define BUG(name) {#name, name}
    BUG(lose_a_few), BUG(lose_rarely), BUG(lose_an_object),
    BUG(lose_two_things), BUG(lose_a_librarys_object),
    BUG(keep_in_a_library), BUG(keep_for_changing_callers),
    BUG(keep_with_members), BUG(forget_threads), BUG(release_threads), BUG(reserve_untouched),
    /* clang-format on */
};

static double cpu_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* A second word says how it gets its work: "busy" never waits, "listening" is as busy but has a
 * socket, and "piped" reads a block of input for each step. Otherwise it sleeps between steps. */
static void await_step(const char *manner, int step)
{
    static char block[4096];
    if (!strcmp(manner, "listening") && !step) {
        int file = socket(AF_UNIX, SOCK_STREAM, 0);
        struct sockaddr_un address = {AF_UNIX, "socket"};
        if (bind(file, (struct sockaddr *)&address, sizeof(address)) != 0 || listen(file, 1) != 0)
            abort();
    }
    if (!*manner)
        pace_until(SECONDS * step / STEPS);
    else if (!strcmp(manner, "piped") && !fread(block, sizeof(block), 1, stdin))
        abort();
    while (*manner && strcmp(manner, "piped") != 0 && cpu_seconds() < SECONDS * step / STEPS)
        continue;
}

int main(int count, char **words)
{
    sem_init(&finished, 0, 0);
    for (size_t i = 0; count > 1 && i < sizeof(bugs) / sizeof(*bugs); i++) {
        if (strcmp(words[1], bugs[i].name) != 0)
            continue;
        for (int step = 0; step < STEPS; step++) {
            await_step(count > 2 ? words[2] : "", step);
            bugs[i].step(step);
        }
        return 0;
    }
    return 2;
}
