/* Whose code a frame is, also for toolchains that the tests do not have. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analysis/blame/name_hints.h"
#include "analysis/blame/origin.h"

#define APP "/home/me/app/build/app"
#define RUST_SYMBOL "_ZN4name17h0123456789abcdefE"

static void code_is_known_by_where_it_lies(void **state)
{
    (void)state;
    static const struct {
        const char *function, *file, *module, *symbol;
        enum origin origin;
    } cases[] = {
        {"core::Mixer::mix", "/home/me/app/mixer.cc", APP, NULL, ORIGIN_OWN},
        {"core::Mixer::mix", NULL, APP, "_ZN4core5Mixer3mixEv", ORIGIN_OWN},
        {"alloc::Pool::take", NULL, APP, "_ZN5alloc4Pool4takeEv", ORIGIN_OWN},
        {"std::hash<User>::operator()", "/home/me/app/user.h", APP, NULL, ORIGIN_OWN},
        {"serve", "/usr/src/app/serve.c", "/opt/app/lib/libserve.so.1", NULL, ORIGIN_OWN},
        {"main.addUser", "/home/me/app/src/main.zig", APP, NULL, ORIGIN_OWN},
        {"stdlog::write", NULL, APP, NULL, ORIGIN_OWN},
        {"<app::User as core::clone::Clone>::clone", NULL, APP, RUST_SYMBOL, ORIGIN_OWN},
        {"<T as app::Store>::save", NULL, APP, RUST_SYMBOL, ORIGIN_OWN},
        {"parse", NULL, "/usr/bin/tool2.1", NULL, ORIGIN_INSTALLED},
        {"evaluate", NULL, "/usr/lib/libtool-2.1.so", NULL, ORIGIN_INSTALLED},
        {"draw", NULL, "/usr/lib/libtoolkit.so.4", NULL, ORIGIN_LIBRARY},
        {"crypt", NULL, "/lib/libcrypt.so.1", NULL, ORIGIN_LIBRARY},
        {"Json::parse", "/usr/include/json/json.hpp", APP, NULL, ORIGIN_LIBRARY},
        {"unpack", "/home/me/app/third_party/zip/zip.c", APP, NULL, ORIGIN_LIBRARY},
        {"serde::read", "/home/me/.cargo/registry/src/x/serde/lib.rs", APP, NULL, ORIGIN_LIBRARY},
        {"resize", NULL, "/home/me/venv/lib/site-packages/array.so", NULL, ORIGIN_LIBRARY},
        {"strdup", "./string/strdup.c", "/lib/libc.so.6", NULL, ORIGIN_RUNTIME},
        {"operator new[]", "/home/me/app/new.cc", APP, NULL, ORIGIN_RUNTIME},
        {"std::vector<int>::reserve", "/opt/gcc/include/c++/14/vector", APP, NULL, ORIGIN_RUNTIME},
        {"std::vector<int>::reserve", NULL, APP, "_ZNSt6vectorIiE7reserveEm", ORIGIN_RUNTIME},
        {"rawAlloc", "/opt/zig-0.13/lib/std/mem/Allocator.zig", APP, NULL, ORIGIN_RUNTIME},
        {"core::fmt::write", NULL, APP, RUST_SYMBOL, ORIGIN_RUNTIME},
        {"<alloc::string::String as core::clone::Clone>::clone", NULL, APP, RUST_SYMBOL,
         ORIGIN_RUNTIME},
        {"<[u8] as alloc::borrow::ToOwned>::to_owned", NULL, APP, RUST_SYMBOL, ORIGIN_RUNTIME},
        {"<app::Counter as core::alloc::global::GlobalAlloc>::alloc", NULL, APP, NULL,
         ORIGIN_RUNTIME},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct frame frame = {.function = cases[i].function,
                              .file = cases[i].file,
                              .module = cases[i].module,
                              .symbol = cases[i].symbol};
        if (origin_of(&frame, "/usr/bin/tool2.1", NULL) != cases[i].origin)
            fail_msg("%s", frame.function);
    }
}

static void python_code_is_known_by_its_file(void **state)
{
    (void)state;
    static const struct {
        const char *function, *file;
        enum origin origin;
    } cases[] = {
        {"_start", "/srv/app/server.py", ORIGIN_OWN},
        {"Order.__init__", "orders.py", ORIGIN_OWN},
        {"<module>", "/srv/app/bin/serve.py", ORIGIN_OWN},
        {"serve", "/home/me/bin/serve", ORIGIN_OWN},
        {"<module>", "<stdin>", ORIGIN_OWN},
        {"<module>", "/srv/venv/bin/gunicorn", ORIGIN_LIBRARY},
        {"__create_fn__.<locals>.__init__", "<string>", ORIGIN_RUNTIME},
        {"<lambda>", "<string>", ORIGIN_RUNTIME},
        {"render", "<template>", ORIGIN_LIBRARY},
        {"ones", "/srv/venv/lib/python3.12/site-packages/numpy/numeric.py", ORIGIN_LIBRARY},
        {"ones", "/usr/lib/python3/dist-packages/numpy/numeric.py", ORIGIN_LIBRARY},
        {"loads", "/home/me/.pyenv/versions/3.13.1/lib/python3.13/json/__init__.py",
         ORIGIN_RUNTIME},
        {"loads", "/usr/lib64/python3.9/json/__init__.py", ORIGIN_RUNTIME},
        {"walk", "<frozen os>", ORIGIN_RUNTIME},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct frame frame = {
            .function = cases[i].function, .file = cases[i].file, .language = LANGUAGE_PYTHON};
        if (origin_of(&frame, NULL, NULL) != cases[i].origin)
            fail_msg("%s in %s", frame.function, frame.file);
    }
}

static void a_pattern_names_a_file_or_a_folder_anywhere_in_a_path(void **state)
{
    (void)state;
    const struct frame frame = {
        .function = "f", .file = "src/net/tls.c", .module = "/opt/app/libnet.so.2"};
    static const struct {
        const char *pattern;
        bool matches;
    } cases[] = {{"tls.c", true},   {"net", true},       {"src/net/", true}, {"/opt/app", true},
                 {"libnet*", true}, {"libnet.so", true}, {"libnet", true},   {"*net*", true},
                 {"*", true},       {"ls.c", false},     {"/app", false},    {"/opt/ap", false}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *pattern = cases[i].pattern;
        struct origin_rules rules = {.library = {&pattern, 1, 1}};
        if ((origin_of(&frame, NULL, &rules) == ORIGIN_LIBRARY) != cases[i].matches)
            fail_msg("%s", pattern);
    }
}

static void hints_come_from_whole_words_of_the_last_name(void **state)
{
    (void)state;
    assert_int_equal(name_hints_of("checkedMalloc"), HINT_IS_ALLOCATOR | HINT_ALLOCATES);
    assert_int_equal(name_hints_of("app::Node<std::pair<int, new_t>>::Node"), HINT_CONSTRUCTS);
    assert_int_equal(name_hints_of("renew_lease"), 0);
    assert_int_equal(name_hints_of("my_alloc::serve"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_is_known_by_where_it_lies),
        cmocka_unit_test(python_code_is_known_by_its_file),
        cmocka_unit_test(a_pattern_names_a_file_or_a_folder_anywhere_in_a_path),
        cmocka_unit_test(hints_come_from_whole_words_of_the_last_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
