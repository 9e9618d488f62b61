/* Holds blocks only where a core cannot show it, and loses others. */
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HELD = 50, LOST = 2000 };

void **volatile vault;
void *volatile last;

int main(void)
{
#ifdef IN_EPOLL
    const int set = epoll_create1(0);
    for (int i = 0; i < HELD; i++)
        epoll_ctl(set, EPOLL_CTL_ADD, eventfd(0, 0),
                  &(struct epoll_event){EPOLLIN, {calloc(1, 200)}});
#elif defined IN_PIPE
    int ends[2];
    if (pipe(ends) != 0 || write(ends[1], "odd", 3) != 3)
        return 1;
    for (int i = 0; i < HELD; i++)
        if (write(ends[1], &(void *){calloc(1, 200)}, sizeof(void *)) < 0)
            return 1;
#else
    vault = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(vault, 1 << 20, MADV_DONTDUMP);
    for (int i = 0; i < HELD; i++)
        vault[i] = calloc(1, 200);
#endif
    for (int i = 0; i < LOST; i++)
        last = calloc(1, 40);
    char byte;
    return write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &byte, 1) != 0;
}
