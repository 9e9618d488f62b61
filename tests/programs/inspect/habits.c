/* A sound program with one habit, which the argument names, that could be taken for a fault. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HELD = 300, DEPTH = 8, PIPE_BUFFER = 4096 };

void **volatile kept;

static void **fill(void **slots)
{
    for (int i = 0; i < HELD; i++)
        slots[i] = calloc(1, 200);
    return slots;
}

static void *wait_for_events(void *unused)
{
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    exit(1);
    return unused;
}

/* The buffer of stdout takes the place of a table with old pointers to blocks that `kept` holds. */
static void leave_pointers_in_buffer(void)
{
    void *volatile *table = calloc(1, PIPE_BUFFER);
    kept = fill(calloc(HELD, sizeof *kept));
    for (int i = 0; i < HELD; i++)
        table[4 + i] = kept[i];
    for (int i = 1; i <= DEPTH; i++) {
        void **outer = calloc(i, 16);
        *outer = kept;
        kept = outer;
    }
    free((void *)table);
}

int main(int count, char **words)
{
    const char *habit = words[count - 1];
    if (strcmp(habit, "epoll") == 0) {
        pthread_create(&(pthread_t){0}, NULL, wait_for_events, NULL);
    } else if (strcmp(habit, "stdio") == 0) {
        leave_pointers_in_buffer();
    } else if (strcmp(habit, "break") == 0) {
        kept = malloc(1);
        sbrk(8192);
        for (int i = 0; i < 4; i++)
            kept = malloc(100000);
    } else {
        const int file = open("slots", O_RDWR | O_CREAT, 0600);
        if (ftruncate(file, 4096) != 0)
            return 1;
        kept = fill(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    }
    puts("ready");
    fflush(stdout);
    return read(STDIN_FILENO, &(char){0}, 1) != 0;
}
