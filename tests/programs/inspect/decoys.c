/* Has one mapped block, and data of its own that looks like the headers of larger ones. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20, IS_MAPPED = 2 };

void *volatile block;

int main(void)
{
    block = malloc(MIB);
    size_t *words =
        mmap(NULL, 64 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    words[1] = 8 * MIB | IS_MAPPED;
    words[32 * MIB / sizeof(size_t) + 1] = 16 * MIB | IS_MAPPED;
    char byte;
    return write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &byte, 1) != 0;
}
