/* Leaks descriptors until none is left, and exits so.
 * The last snapshot should be written all the same. */
#include "hazard.h"
#include <sys/resource.h>

int main(void)
{
    struct rlimit few = {32, 32};
    CHECK(setrlimit(RLIMIT_NOFILE, &few) == 0);
    while (dup(0) >= 0)
        continue;
    leak_site();
    return 0;
}
