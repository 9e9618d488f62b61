/* Sets off dumps while stderr is locked, and then while descriptor 2 is a data file.
 * No dump may wait for stdio, and no message may land in the file. */
#include "hazard.h"
#include <sys/mman.h>

static void *allocate(void *arg)
{
    surge();
    return arg;
}

int main(void)
{
    flockfile(stderr);
    flockfile(stdout);
    join(start(allocate, NULL));
    funlockfile(stdout);
    funlockfile(stderr);

    int real = dup(2), data = memfd_create("data", 0);
    CHECK(dup2(data, 2) == 2);
    surge();
    off_t written = lseek(data, 0, SEEK_END);
    CHECK(dup2(real, 2) == 2 && written == 0);
    leak_site();
    return 0;
}
