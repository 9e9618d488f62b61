/* Exports what makes a program look like Python VERSION, with data that fits no known layout. */
#include <stdlib.h>

#ifndef VERSION
#define VERSION "2.7.18"
#endif

char _PyRuntime[4096];

#ifdef DEBUG_BUILD
void _Py_NegativeRefcount(void) {}
#endif

const char *Py_GetVersion(void)
{
    return VERSION " (main) [GCC]";
}

int main(void)
{
    void *volatile block = malloc(1 << 20);
    free(block);
    return 0;
}
