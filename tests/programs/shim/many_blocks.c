/* Keeps 20,000 blocks from 1,024 stacks, so that each of the shim's tables has to grow. */
#include "scenario.h"

enum { BLOCKS = 20000, LEVELS = 10 };

static volatile int turns[2];

NOINLINE static void descend(unsigned path, int levels)
{
    if (!levels) {
        CHECK(keep(malloc(8)) != NULL);
    } else if (path & 1) {
        descend(path >> 1, levels - 1);
        turns[1]++;
    } else {
        descend(path >> 1, levels - 1);
        turns[0]--;
    }
}

int main(void)
{
    for (unsigned i = 0; i < BLOCKS; i++)
        descend(i, LEVELS);
    puts("done");
}
