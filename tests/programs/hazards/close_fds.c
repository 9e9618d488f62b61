/* Closes every descriptor above 2 as a daemon does, reuses the numbers, and allocates in a
 * coroutine. The new files must not be read, written or closed by anyone else. */
#include "hazard.h"
#include <sys/mman.h>
#include <sys/stat.h>
#include <ucontext.h>

enum { FIRST = 3, LAST = 18 };

static void coroutine(void)
{
    churn(256);
    surge();
}

int main(void)
{
    static char stack[256 << 10];
    static ucontext_t caller, callee;
    churn(256);
    for (int fd = FIRST; fd < 1024; fd++)
        close(fd);
    for (int fd = FIRST; fd <= LAST; fd++)
        CHECK(memfd_create("data", 0) == fd && pwrite(fd, "payload", 7, 0) == 7);

    CHECK(getcontext(&callee) == 0);
    callee.uc_stack.ss_sp = stack;
    callee.uc_stack.ss_size = sizeof stack;
    callee.uc_link = &caller;
    makecontext(&callee, coroutine, 0);
    CHECK(swapcontext(&caller, &callee) == 0);
    leak_site();
    usleep(50000);

    for (int fd = FIRST; fd <= LAST; fd++) {
        struct stat status;
        char text[8] = "";
        CHECK(fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 7);
        CHECK(read(fd, text, 7) == 7 && strcmp(text, "payload") == 0);
    }
    return 0;
}
