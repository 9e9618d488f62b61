/* usage: recycler WORKERS AT-ONCE DUMPS
 * A master that leaks a block for each worker, and takes DUMPS snapshots of itself on the way. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

void HeapProfilerDump(const char *reason) __attribute__((weak));

struct record {
    struct record *next;
    char text[20000];
};

struct record *records;
void *volatile reply;

__attribute__((noinline)) static void remember_worker(void)
{
    struct record *record = calloc(1, sizeof *record);
    record->next = records;
    records = record;
}

int main(int count, char **words)
{
    if (count != 4)
        return 2;
    long workers = atol(words[1]), at_once = atol(words[2]), dumps = atol(words[3]);
    for (long i = 0; i < workers; i++) {
        if (i >= at_once)
            wait(NULL);
        remember_worker();
        if (fork() == 0) {
            reply = malloc(1000);
            free(reply);
            exit(0);
        }
        if (dumps && i % (workers / dumps) == 0)
            HeapProfilerDump("progress");
    }
    while (wait(NULL) > 0)
        continue;
    return 0;
}
