/* With LIBRARY, a library that allocates two frames deep; otherwise the program that calls it. */
#include "scenario.h"

void store(void);

#ifdef LIBRARY
char index_space[1 << 20]; /* so that addresses run ahead of file offsets */

SITE(add_entry)
{
    leak(1, 10000);
}

void store(void)
{
    add_entry();
    keep(NULL);
}
#else
SITE(serve)
{
    store();
    keep(NULL);
}

int main(void)
{
    serve();
    return 0;
}
#endif
