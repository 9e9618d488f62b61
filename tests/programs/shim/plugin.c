/* Built twice, with two names for its one function. */
#include <stdlib.h>

#ifndef NAME
#define NAME first_plugin
#endif

void *NAME(size_t size)
{
    void *volatile block = malloc(size);
    return block;
}
