#include "unit.h"

#include "shim/base/os.h"
#include "shim/reach/interrupted_call.h"

/* On a busy machine, a thread can be stopped again before it has run. */
TEST(a_second_stop_changes_nothing)
{
#ifdef __x86_64__
    const uintptr_t program = 0x401000, thread = (uintptr_t)os_thread_pointer();
    struct user_regs_struct once = {.orig_rax = SYS_write, .rdx = 100, .rax = 10, .rip = program};
    interrupted_call_repair(&once, thread);
    assert_int_not_equal(once.rip, program);
    struct user_regs_struct twice = once;
    interrupted_call_repair(&twice, thread);
    assert_memory_equal(&twice, &once, sizeof once);
#else
    skip();
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_second_stop_changes_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
