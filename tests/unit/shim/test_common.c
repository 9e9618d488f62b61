#include "unit.h"

#include "common/emit.h"
#include "common/options.h"
#include "common/proc_text.h"
#include "common/record.h"
#include "common/retention.h"
#include "common/system_library.h"

#include <signal.h>
#include <stdio.h>

TEST(options_as_users_type_them)
{
    static const struct {
        enum option_id id;
        const char *text;
        int64_t value;
    } GOOD[] =
        {
            {OPTION_INUSE_INTERVAL, "100M", 100 << 20},
            {OPTION_INUSE_INTERVAL, "100mb", 100 << 20},
            {OPTION_INUSE_INTERVAL, " 1 GiB\r", 1 << 30},
            {OPTION_INUSE_INTERVAL, "1.5k", 1536},
            {OPTION_INUSE_INTERVAL, "2T", 2LL << 40},
            {OPTION_INUSE_INTERVAL, "-1", 0},
            {OPTION_INUSE_INTERVAL, "", 0},
            {OPTION_TIME_INTERVAL, ".25", 250000000},
            {OPTION_TIME_INTERVAL, "250MS", 250000000},
            {OPTION_TIME_INTERVAL, "5m", 300000000000},
            {OPTION_SIGNAL, "sigusr2", SIGUSR2},
            {OPTION_SIGNAL, "0", 0},
            {OPTION_MMAP, "Yes", 1},
            {OPTION_MMAP, "F", 0},
            {OPTION_CHILDREN, "", 1},
            {OPTION_SAMPLE_INTERVAL, "0", 1},
            {OPTION_SAMPLE_INTERVAL, "AUTO", 0},
            {OPTION_VERBOSE, "-1", -1},
        },
      BAD[] = {
          {OPTION_INUSE_INTERVAL, "M", 0},
          {OPTION_INUSE_INTERVAL, "1MM", 0},
          {OPTION_INUSE_INTERVAL, "9999999999T", 0},
          {OPTION_INUSE_INTERVAL, "1 000", 0},
          {OPTION_TIME_INTERVAL, "1e3", 0},
          {OPTION_SIGNAL, "65", 0},
          {OPTION_SIGNAL, "32", 0},
          {OPTION_SIGNAL, "RTMAX+1", 0},
          {OPTION_MMAP, "2", 0},
          {OPTION_KEEP, "1.5", 0},
          {OPTION_SAMPLE_INTERVAL, "2G", 0},
          {OPTION_DEPTH, "1025", 0},
      };
    int64_t value;
    for (size_t i = 0; i < COUNT_OF(GOOD); i++) {
        assert_true(options_parse(&options_table[GOOD[i].id], GOOD[i].text, &value));
        assert_int_equal(value, GOOD[i].value);
    }
    for (size_t i = 0; i < COUNT_OF(BAD); i++)
        assert_false(options_parse(&options_table[BAD[i].id], BAD[i].text, &value));
    for (int id = 0; id < OPTION_COUNT; id++)
        assert_true(options_parse(&options_table[id], options_table[id].fallback, &value));
}

TEST(formats)
{
    char text[64];
    assert_true(
        emit_string(text, sizeof text, "%d %04lu %lx %.*s %u", -7, 12UL, 255UL, 2, "abc", 0U));
    assert_string_equal(text, "-7 0012 ff ab 0");
    assert_false(emit_string(text, 4, "%s", "long"));
    assert_string_equal(text, "lon");

    struct emitter out = emit_into(text, sizeof text);
    emit_decimal(&out, (unsigned __int128)1 << 100, 1);
    emit_terminate(&out);
    assert_string_equal(text, "1267650600228229401496703205376");
}

TEST(process_name_with_brackets)
{
    const char *stat = "7 (a) b) S 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 4 0 9876 1";
    assert_int_equal(*proc_text_stat_field(stat, PROC_STAT_STATE), 'S');
    assert_int_equal(proc_text_stat_number(stat, PROC_STAT_THREADS), 4);
    assert_int_equal(proc_text_stat_number(stat, PROC_STAT_STARTED), 9876);
    assert_int_equal(proc_text_stat_number("", PROC_STAT_STARTED), 0);
}

TEST(thinning_keeps_the_trend)
{
    enum { KEEP = 20, TOTAL = 5000 };
    struct retention_entry entries[KEEP + 1];
    size_t count = 0;
    for (uint64_t number = 1; number <= TOTAL; number++) {
        entries[count++] = (struct retention_entry){number, number};
        if (count > KEEP)
            retention_thin(entries, count--);
    }
    assert_int_equal(entries[0].number, 1);
    assert_int_equal(entries[KEEP - 1].number, TOTAL);
    for (size_t i = 1; i < KEEP; i++)
        assert_in_range(entries[i].time - entries[i - 1].time, 1, 2 * TOTAL / (KEEP - 1));
}

TEST(births_fold)
{
    struct record_site site = {.birth_shift = 20, .births = {1, 2, 4, 8, 16, [15] = 32}};
    record_fold_births(&site, 22);
    const uint64_t expected[RECORD_BIRTH_BUCKETS] = {15, 16, 0, 32};
    assert_memory_equal(site.births, expected, sizeof expected);
}

TEST(addresses_match_printf_wherever_the_buffer_ends)
{
    for (int shift = 0; shift <= 64; shift++) {
        uint64_t address = shift < 64 ? 0xfedcba9876543210UL >> shift : 0;
        char expected[32], text[32];
        size_t length = (size_t)snprintf(expected, sizeof expected, " 0x%lx", address);
        for (size_t size = length; size < sizeof text; size++) {
            struct emitter out = emit_into(text, size);
            emit_address(&out, address);
            assert_int_equal(emit_terminate(&out), size > length);
            if (size > length)
                assert_string_equal(text, expected);
        }
    }
}

TEST(only_the_c_library_is_taken_for_it)
{
    assert_int_equal(system_library_of("/lib/libc.so.6"), SYSTEM_LIBC);
    assert_int_equal(system_library_of("/lib/libc-2.28.so"), SYSTEM_LIBC);
    assert_int_equal(system_library_of("ld-musl-x86_64.so.1"), SYSTEM_LOADER);
    assert_int_equal(system_library_of("/usr/lib/libc-client.so.2007e"), SYSTEM_NONE);
    assert_int_equal(system_library_of("/opt/libc-tools/ld-server"), SYSTEM_NONE);
    assert_int_equal(system_library_of(NULL), SYSTEM_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_as_users_type_them),
        cmocka_unit_test(formats),
        cmocka_unit_test(addresses_match_printf_wherever_the_buffer_ends),
        cmocka_unit_test(process_name_with_brackets),
        cmocka_unit_test(thinning_keeps_the_trend),
        cmocka_unit_test(births_fold),
        cmocka_unit_test(only_the_c_library_is_taken_for_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
