/* One list that two variables lead into, and one of the same type that is only one's. */
#include <stdlib.h>
#include <unistd.h>

struct job {
    struct job *next, *previous;
    long number[3];
};

struct job *first, *last, *alone;

/* Returns the end that was made last. */
__attribute__((noinline)) static struct job *make_list(struct job **start)
{
    struct job *end = *start = calloc(1, sizeof *end);
    for (int i = 0; i < 1000; i++) {
        end->next = calloc(1, sizeof *end);
        end->next->previous = end;
        end = end->next;
    }
    return end;
}

int main(void)
{
    make_list(&alone);
    last = make_list(&first);
    char byte;
    return write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &byte, 1);
}
