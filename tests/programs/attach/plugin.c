#include <stdlib.h>
#include <string.h>

void *plugin_allocate(size_t size)
{
    return memset(malloc(size), 1, size); /* plugin */
}
