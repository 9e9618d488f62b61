/* Library for deepbind: allocates for its caller and frees for its caller.
 * It uses whichever malloc and free the loader binds it to. */
#include <stdlib.h>

void *give(size_t size)
{
    return malloc(size);
}
void take(void *block)
{
    free(block);
}
