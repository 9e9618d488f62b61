/* Its constructor waits for a byte on stdin, and so keeps the loader's lock. */
#include <unistd.h>

static __attribute__((constructor)) void wait_for_input(void)
{
    char byte;
    if (write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &byte, 1) != 1)
        _exit(1);
}
