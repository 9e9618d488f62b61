/* Allocates below x86-64 assembly that has no unwind rules, then below some whose rules are wrong.
 * The stack trace may stop short, but following a bad frame must not crash the program. */
#include "hazard.h"
#include <sys/mman.h>

#ifdef __x86_64__
/* Both call work() with `junk` in the frame pointer register. */
void without_rules(void (*work)(void), void *junk);
void with_wrong_rules(void (*work)(void), void *junk);
__asm__(".pushsection .text\n"
        "without_rules:\n"
        "  push %rbp; mov %rsi, %rbp; call *%rdi; pop %rbp; ret\n"
        "with_wrong_rules:\n"
        "  .cfi_startproc\n"
        "  push %rbp; .cfi_def_cfa %rbp, 16; .cfi_offset %rbp, -16\n"
        "  mov %rsi, %rbp; call *%rdi; pop %rbp; ret\n"
        "  .cfi_endproc\n"
        ".popsection");

static void work(void)
{
    churn(256);
}
#endif

int main(void)
{
#ifdef __x86_64__
    void *unreadable = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(unreadable != MAP_FAILED);
    without_rules(work, unreadable);
    without_rules(work, (void *)0x1234);
    with_wrong_rules(work, __builtin_frame_address(0)); /* harmless, so the rule looks usable */
    with_wrong_rules(work, unreadable);
#endif
    leak_site();
    return 0;
}
