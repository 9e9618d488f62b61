/* Has grown before anyone looks. At each line of input it keeps some notes and loses some tickets.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAMED __attribute__((noinline))

struct note {
    struct note *older;
    char text[1000];
};

struct {
    struct note *archive, *notes;
} desk;
void *volatile ticket;

static NAMED void keep_note(struct note **list)
{
    struct note *note = malloc(sizeof *note);
    *note = (struct note){*list, "kept"};
    *list = note;
}

static NAMED void lose_ticket(void)
{
    ticket = calloc(1, 200);
    ticket = NULL;
}

int main(void)
{
    for (int i = 0; i < 10000; i++) {
        keep_note(&desk.archive);
        lose_ticket();
    }
    while (puts("ready") >= 0 && fflush(stdout) == 0 && getchar() != EOF)
        for (int i = 0; i < 500; i++) {
            keep_note(&desk.notes);
            lose_ticket();
        }
    return 0;
}
