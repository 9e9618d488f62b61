/* A master with four workers. Three hold a large cache, and the smallest loses what it logs. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 4, REQUESTS = 400 };

static void *volatile kept;

static __attribute__((noinline)) void fill_cache(int worker)
{
    kept = malloc((size_t)(worker + 1) * 10 << 20);
}

static __attribute__((noinline)) void log_request(void)
{
    kept = malloc(10000);
}

int main(void)
{
    for (int worker = 0; worker < WORKERS; worker++) {
        if (fork() != 0)
            continue;
        if (worker < WORKERS - 1)
            fill_cache(worker);
        for (int i = 0; worker == WORKERS - 1 && i < REQUESTS; i++)
            log_request();
        return 0;
    }
    while (wait(NULL) > 0)
        continue;
    return 0;
}
