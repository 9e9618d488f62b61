/* Frames that are known by name, also from toolchains that the tests do not have. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analysis/blame/name_hints.h"

static void libraries_are_told_from_programs(void **state)
{
    (void)state;
    static const struct {
        struct frame frame;
        bool is_library;
    } cases[] = {
        {{.function = "operator new[]"}, true},
        {{.function = "heap.CAllocator.alloc"}, true},
        {{.function = "mem.Allocator.allocBytesWithAlignment__anon_1"}, true},
        {{.function = "rawAlloc", .file = "/opt/zig-0.13/lib/std/mem/Allocator.zig"}, true},
        {{.function = "main.addUser", .file = "/home/me/app/src/main.zig"}, false},
        {{.function = "<alloc::string::String as core::clone::Clone>::clone"}, true},
        {{.function = "<T as alloc::string::ToString>::to_string"}, true},
        {{.function = "<[u8] as alloc::borrow::ToOwned>::to_owned"}, true},
        {{.function = "<app::Counter as core::alloc::global::GlobalAlloc>::alloc"}, true},
        {{.function = "<app::User as core::clone::Clone>::clone"}, false},
        {{.function = "<T as app::Store>::save"}, false},
        {{.function = "libc.so.6+0x8a1f0", .module = "/lib/libc.so.6", .unresolved = true}, true},
        {{.function = "crypt", .module = "/lib/libcrypt.so.1"}, false},
        {{.function = "g_malloc0"}, true},
        {{.function = "PyMem_RawMalloc"}, true},
        {{.function = "heap_insert"}, false},
        {{.function = "stdlog::write"}, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (frame_names_library(&cases[i].frame) != cases[i].is_library)
            fail_msg("%s", cases[i].frame.function);
}

static void hints_come_from_whole_words_of_the_last_name(void **state)
{
    (void)state;
    assert_int_equal(frame_names_hints("checkedMalloc"), HINT_ALLOCATES);
    assert_int_equal(frame_names_hints("app::Node<std::pair<int, new_t>>::Node"), HINT_CONSTRUCTS);
    assert_int_equal(frame_names_hints("renew_lease"), 0);
    assert_int_equal(frame_names_hints("my_alloc::serve"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libraries_are_told_from_programs),
        cmocka_unit_test(hints_come_from_whole_words_of_the_last_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
