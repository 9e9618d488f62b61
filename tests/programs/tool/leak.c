/* Leaks 400 blocks of 100 KB among short-lived ones, and waits for input before and after.
 * Tests find lines by the comments that end them. */
#include <stdio.h>
#include <stdlib.h>

#ifdef NEXT_VERSION
#line 1000
#endif

void *volatile table, *volatile kept, *volatile scratch;

__attribute__((noinline)) static void load_table(void)
{
#ifdef NEXT_VERSION
    kept = malloc(3000);
#endif
    table = malloc(1 << 20); /* table */
}

__attribute__((always_inline)) static inline void remember(void)
{
    kept = malloc(100000); /* leak */
}

__attribute__((noinline)) static void handle_request(void)
{
    remember(); /* call */
    scratch = malloc(512);
    free(scratch);
}

int main(void)
{
    setvbuf(stdin, NULL, _IONBF, 0);
    load_table();
    fputs("ready\n", stderr);
    getchar();
    for (volatile int i = 0; i < 400; i++) /* an unrolled loop would be two sites */
        handle_request();                  /* loop */
    fputs("leaked\n", stderr);
    getchar();
    return 0;
}
