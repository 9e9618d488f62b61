/* Builds a heap whose contents are known, prints a line, and waits for the end of its input.
 *   depot [damaged | busy | epoll | confined] */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PARCELS = 3000, STOPS = 500, LOST_RECEIPTS = 200, THREADS = 3, NOTES = 100, RING = 4000 };

struct parcel {
    struct parcel *next;
    char *address;
    long weight[3];
};

struct link {
    struct link *next, *previous;
};

struct stop {
    long time;
    struct link link;
    long place[8];
};

struct receipt {
    long number;
    struct parcel *parcel;
    char *signature;
    long amounts[11];
};

struct note {
    struct note *older;
    long words[20];
};

struct {
    struct parcel **shelves;
    struct link route;
    void *large, *aligned;
} depot = {.route = {&depot.route, &depot.route}};

__thread struct note *notes;
static pthread_barrier_t ready;
static const char *mode = "";

static void *cleared(size_t size)
{
    void *block = malloc(size);
    explicit_bzero(block, malloc_usable_size(block));
    return block;
}

/* Leaves blocks in the thread's cache, the fastbins and the bins. */
static void free_some(void)
{
    void *volatile blocks[600];
    for (size_t i = 0; i < 600; i++)
        blocks[i] = cleared(16 + i % 20 * 16);
    for (size_t i = 0; i < 600; i++) {
        free(blocks[i]);
        blocks[i] = NULL;
    }
}

static void *work(void *unused)
{
    for (int i = 0; i < NOTES; i++) {
        struct note *note = cleared(sizeof *note);
        note->older = notes;
        notes = note;
    }
    free_some();
    pthread_barrier_wait(&ready);
    static __thread void *ring[RING];
    for (unsigned seed = 1; strcmp(mode, "busy") == 0;) {
        void **place = &ring[rand_r(&seed) % RING];
        free(*place);
        *place = cleared(200 + rand_r(&seed) % 3000);
    }
    pause();
    return unused;
}

static __attribute__((noinline)) void fill(void)
{
    depot.shelves = cleared(PARCELS / 2 * sizeof(void *));
    for (int i = 0; i < PARCELS; i++) {
        struct parcel *parcel = cleared(sizeof *parcel);
        parcel->address = strncpy(cleared(24), "12 Secret Street, Leeds", 24);
        parcel->next = depot.shelves[i / 2];
        depot.shelves[i / 2] = parcel;
    }
    for (int i = 0; i < STOPS; i++) {
        struct stop *stop = cleared(sizeof *stop);
        stop->link = (struct link){&depot.route, depot.route.previous};
        depot.route.previous = depot.route.previous->next = &stop->link;
    }
    for (int i = 0; i < LOST_RECEIPTS; i++) {
        struct receipt *volatile receipt = cleared(sizeof *receipt);
        receipt->parcel = depot.shelves[i];
        receipt->signature = strncpy(cleared(24), "signed by a neighbour", 24);
        receipt = NULL;
    }
    depot.large = malloc(300000);
    depot.aligned = aligned_alloc(1 << 16, 1 << 19);
    free_some();
}

static __attribute__((noinline)) void wipe_stack(void)
{
    char frames[1 << 15];
    explicit_bzero(frames, sizeof frames);
}

static void forbid_restart_syscall(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) != 0)
        _exit(1);
}

/* Returns 0 if the wait was cut short. */
static int wait_for_end(void)
{
    if (strcmp(mode, "epoll") == 0) {
        struct epoll_event event = {.events = EPOLLIN};
        const int waiter = epoll_create1(0);
        syscall(SYS_epoll_ctl, waiter, EPOLL_CTL_ADD, STDIN_FILENO, &event);
        return epoll_wait(waiter, &event, 1, -1) == 1;
    }
    if (strcmp(mode, "confined") == 0) {
        forbid_restart_syscall();
        return poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1) == 1;
    }
    char byte;
    return read(STDIN_FILENO, &byte, 1) == 0;
}

int main(int count, char **words)
{
    pthread_t thread;
    mode = count > 1 ? words[1] : "";
    const int threads = strcmp(mode, "busy") == 0 ? 1 : THREADS;
    pthread_barrier_init(&ready, NULL, threads + 1);
    for (int i = 0; i < threads; i++)
        pthread_create(&thread, NULL, work, NULL);
    pthread_barrier_wait(&ready);
    fill();
    wipe_stack();
    if (strcmp(mode, "damaged") == 0)
        memset((char *)depot.shelves[PARCELS / 4] - 8, 'A', 8);
    if (write(STDOUT_FILENO, "ready\n", 6) != 6)
        _exit(1);
    _exit(!wait_for_end());
}
