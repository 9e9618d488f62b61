#include "unit.h"

#include "shim/base/key_index.h"
#include "shim/python/line_table.h"

enum { ENTRIES = 40, ENTRY_SIZE = 2, CODE_UNIT = 2, STEP_BY_NUMBER = 0x80 | 13 << 3 };

/* Python 3.11's format: each entry covers one code unit, and moves on by the lines that follow. */
static uint8_t bytes[ENTRIES * ENTRY_SIZE];

static void set_step(size_t entry, int lines)
{
    bytes[entry * ENTRY_SIZE] = STEP_BY_NUMBER;
    bytes[entry * ENTRY_SIZE + 1] = (uint8_t)(lines << 1);
}

static uint32_t line_of(size_t entry, size_t entries, int first_line)
{
    struct line_table table = {bytes, bytes + entries * ENTRY_SIZE, first_line};
    return line_table_find(table, 11, (int64_t)entry * CODE_UNIT);
}

TEST(a_table_that_takes_the_address_of_another_gives_its_own_lines)
{
    for (size_t entry = 0; entry < ENTRIES; entry++)
        set_step(entry, 1);
    for (size_t asked = 0; asked < ENTRIES; asked++) {
        for (size_t changed = 0; changed <= asked; changed++) {
            assert_int_equal(line_of(asked, ENTRIES, 100), 101 + asked);
            set_step(changed, 8);
            assert_int_equal(line_of(asked, ENTRIES, 100), 108 + asked);
            set_step(changed, 1);
        }
        assert_int_equal(line_of(asked, ENTRIES, 200), 201 + asked);
        assert_int_equal(line_of(asked, asked, 200), 0);
    }
}

TEST(every_byte_and_the_length_count_in_a_key)
{
    uint8_t text[70] = {0};
    for (size_t size = 1; size <= sizeof text; size++) {
        uint64_t key = key_mix_bytes(0, text, size);
        assert_int_not_equal(key, key_mix_bytes(0, text, size - 1));
        for (size_t i = 0; i < size; i++) {
            text[i] = 1;
            assert_int_not_equal(key, key_mix_bytes(0, text, size));
            text[i] = 0;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_that_takes_the_address_of_another_gives_its_own_lines),
        cmocka_unit_test(every_byte_and_the_length_count_in_a_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
