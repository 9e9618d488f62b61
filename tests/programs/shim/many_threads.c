/* Needs a little of each of the shim's tables: threads, samples, mappings and a forked child. */
#include "../hazards/hazard.h"
#include <sys/mman.h>

static void *work(void *unused)
{
    churn(200);
    CHECK(mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    leak_site();
    return unused;
}

int main(void)
{
    pthread_t first = start(work, NULL), second = start(work, NULL);
    pid_t child = fork();
    if (child == 0)
        exit(work(NULL) != NULL);
    reap(child);
    join(first);
    join(second);
    return 0;
}
