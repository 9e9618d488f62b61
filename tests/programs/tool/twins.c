/* Two functions with the same code, which a linker may fold, and one with an alias. */
#include <stdlib.h>

void *volatile newest;

__attribute__((noinline)) void new_apple(void)
{
    newest = malloc(1001); /* apple */
}

__attribute__((noinline)) void new_pear(void)
{
    newest = malloc(1001); /* pear */
}

__attribute__((noinline)) void new_plum(void)
{
    newest = malloc(1002);
}

void new_prune(void) __attribute__((alias("new_plum")));

int main(void)
{
    new_pear();
    new_prune();
    return 0;
}
