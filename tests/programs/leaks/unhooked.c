/* Fills memory that no hook sees: a global array, or what lies behind the break. */
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

char pool[24 << 20];
void *volatile block;

int main(int count, char **words)
{
    char *start = pool;
    block = malloc(100);
    if (count > 1 && strcmp(words[1], "break") == 0) {
        start = (char *)syscall(SYS_brk, 0);
        syscall(SYS_brk, start + sizeof pool);
    }
    memset(start, 1, sizeof pool);
    return 0;
}
