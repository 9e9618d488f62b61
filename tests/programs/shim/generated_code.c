/* Allocates below code made at run time, which has a frame pointer and no unwind rules. */
#include "scenario.h"
#include <sys/mman.h>

SITE(called_back)
{
    leak(1, 1000);
}

int main(void)
{
#ifdef __x86_64__
    /* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
    static const unsigned char CODE[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
    /* stp x29, x30, [sp, -16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 16; ret */
    static const unsigned CODE[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
    char *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    memcpy(page, CODE, sizeof CODE);
    __builtin___clear_cache(page, page + sizeof CODE);
    ((void (*)(void (*)(void)))page)(called_back);
    keep(page);
    return 0;
}
