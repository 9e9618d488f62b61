/* The containers, and the edges of numbers, text and names. */
#include "unit.h"

#include <fnmatch.h>

#include "symbol/demangle.h"
#include "util/cursor.h"
#include "util/keyset.h"
#include "util/map.h"
#include "util/ranges.h"
#include "util/readable.h"
#include "util/text.h"

TEST(maps_and_keysets_keep_everything_as_they_grow)
{
    struct map map = {0};
    struct keyset set = {0};
    for (int pass = 0; pass < 2; pass++)
        for (uint64_t i = 0; i < 5000; i++) {
            assert_int_equal(map_get(&map, i << 32), pass ? i + 1 : 0);
            *map_at(&map, i << 32) = i + 1;
            assert_int_equal(keyset_add(&set, &i, sizeof(i)), i);
        }
    assert_int_equal(map.count, 5000);
    assert_int_equal(keyset_add(&set, "", 0), 5000);
    map_free(&map);
    keyset_free(&set);
}

TEST(ranges_find_what_a_scan_finds)
{
    unsigned short seed[3] = {7, 8, 9};
    struct ranges ranges = {0};
    size_t expected[1100] = {0};
    for (size_t value = 1; value <= 60; value++) {
        uint64_t start = nrand48(seed) % 1000, end = start + nrand48(seed) % 100;
        ranges_add(&ranges, start, end, value * value);
        for (uint64_t address = start; address < end; address++)
            expected[address] += value * value;
    }
    ranges_sort(&ranges);
    for (uint64_t address = 0; address < COUNT_OF(expected); address++) {
        size_t sum = 0;
        for (const struct range *range = NULL; (range = ranges_find(&ranges, address, range));)
            sum += range->value;
        assert_int_equal(sum, expected[address]);
    }
    ranges_free(&ranges);
}

TEST(numbers_stop_at_overflow)
{
    uint64_t number;
    struct cursor cursor = cursor_of("18446744073709551615");
    assert_true(cursor_unsigned(&cursor, &number) && number == UINT64_MAX);
    cursor = cursor_of("18446744073709551616");
    assert_false(cursor_unsigned(&cursor, &number));
    cursor = cursor_of("0X0FFFFffffFFFFffff");
    assert_true(cursor_hex(&cursor, &number) && number == UINT64_MAX);
    cursor = cursor_of("0x10000000000000000");
    assert_false(cursor_hex(&cursor, &number));
    double real;
    cursor = cursor_of("100000000000000000000000,");
    assert_true(cursor_real(&cursor, &real) && real == 1e23 && cursor_equals(cursor, ","));
    cursor = cursor_of("1e999");
    assert_false(cursor_real(&cursor, &real));
}

TEST(units_round_without_surprises)
{
    assert_string_equal(readable_bytes(1023).text, "1023 B");
    assert_string_equal(readable_bytes(1048575).text, "1.00 MiB");
    assert_string_equal(readable_bytes(-10239).text, "-10.0 KiB");
    assert_string_equal(readable_bytes(-0.2).text, "0 B");
    assert_string_equal(readable_count(-1234567).text, "-1,234,567");
    assert_string_equal(readable_seconds(0.99999).text, "1.00 s");
    assert_string_equal(readable_change(2.5e8, "nanoseconds").text, "+250 ms");
}

TEST(text_stays_text)
{
    assert_string_equal(text_utf8("é\n\xc0\x80\xed\xa0\x80\xe2"),
                        "é\n\\xc0\\x80\\xed\\xa0\\x80\\xe2");
    assert_string_equal(text_printable("é\33\xc2\x9b"), "é\\x1b\\xc2\\x9b");
    assert_string_equal(text_utf8("\xf4\x90\x80\x80"), "\\xf4\\x90\\x80\\x80");
    assert_int_equal(text_width("a日本"), 5);
    assert_string_equal(text_fit("abcdefghij", 8), "abc...ij");
    assert_string_equal(text_fit("日本語日本語", 8), "日...語");
}

TEST(only_the_star_is_special_in_a_pattern)
{
    assert_true(text_matches("*::operator[]", "a/.b::operator[]"));
    assert_true(text_matches("a\\b?*", "a\\b?\xff"));
    assert_false(text_matches("[ab]", "a"));
    assert_false(text_matches("a?", "ab"));
    assert_true(text_matches("a*b**c*", "abbcc"));
    assert_true(text_matches("*", ""));
    assert_false(text_matches("ab*ba", "aba"));
    assert_false(text_matches("*ab*ba*", "aba"));
    assert_false(text_matches("a", "ab"));
    /* Every short pattern and text, against libc. */
    for (unsigned number = 0; number < 1 << 18; number++) {
        char pattern[6] = "", text[5] = "";
        for (unsigned i = 0; i < 9; i++)
            *(i < 5 ? &pattern[i] : &text[i - 5]) = "ab*"[number >> 2 * i & 3];
        assert_int_equal(text_matches(pattern, text), fnmatch(pattern, text, 0) == 0);
    }
}

TEST(symbols_read_as_their_source_does)
{
    assert_string_equal(demangle_any("_ZN4shop8checkoutEi.cold"), "shop::checkout");
    assert_string_equal(demangle_any("_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.12"),
                        "core::ptr::drop_in_place");
    assert_string_equal(demangle_any("_RNvCs15kBYyAo9fc_7mycrate7example"), "mycrate::example");
    assert_string_equal(demangle_any("parse.isra.0.cold"), "parse");
    assert_string_equal(demangle_any("list.partition"), "list.partition");
    assert_string_equal(demangle_any("_Zebra"), "_Zebra");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_and_keysets_keep_everything_as_they_grow),
        cmocka_unit_test(ranges_find_what_a_scan_finds),
        cmocka_unit_test(numbers_stop_at_overflow),
        cmocka_unit_test(units_round_without_surprises),
        cmocka_unit_test(text_stays_text),
        cmocka_unit_test(only_the_star_is_special_in_a_pattern),
        cmocka_unit_test(symbols_read_as_their_source_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
