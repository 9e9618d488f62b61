/* What Python programs call through ctypes, which lets go of the GIL meanwhile. */
#include <stdlib.h>

static void *volatile kept;

void allocate(int size)
{
    kept = malloc(size);
}

void call_back(void (*function)(void))
{
    function();
    kept = kept;
}
