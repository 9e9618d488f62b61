#include "shim/reach/starts.h"

#include "shim/base/os.h"

#include <string.h>

/* A leaf's bytes are followed by a word for each page, which has the size and the offset of the
 * large block that starts there. Scattered bytes would cost a sixteenth of such blocks. */
enum {
    DIGITS = 2,
    PAGE = 4096,
    LEAF_BYTES = (1 << STARTS_LEAF_SHIFT) / 16,
    LEAF_PAGES = (1 << STARTS_LEAF_SHIFT) / PAGE,
    FIRST_WORD = LEAF_BYTES + 8, /* a size's digits may run past the last byte */
    LEAF_SIZE = FIRST_WORD + LEAF_PAGES * 8,
};

uint8_t **starts_table[STARTS_LEVEL_SIZE];
static bool has_missed;

/* Fills an empty slot of the table, unless another thread is quicker. */
static void *fill(void **slot, size_t size)
{
    void *present = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
    if (present)
        return present;
    void *fresh = os_map(size);
    if (!fresh || __atomic_compare_exchange_n(slot, &present, fresh, false, __ATOMIC_ACQ_REL,
                                              __ATOMIC_ACQUIRE))
        return fresh;
    os_unmap(fresh, size);
    return present;
}

static uint64_t *page_word(const uint8_t *byte, uintptr_t address)
{
    uintptr_t offset = address & ((1 << STARTS_LEAF_SHIFT) - 1);
    return (uint64_t *)(byte - offset / 16 + FIRST_WORD) + offset / PAGE;
}

static size_t large_size(const uint8_t *byte, uintptr_t address)
{
    uint64_t word = __atomic_load_n(page_word(byte, address), __ATOMIC_RELAXED);
    return word % PAGE == address % PAGE ? word / PAGE * 8 : 0;
}

static bool is_pair(uint8_t code)
{
    return code > STARTS_LONG && code < STARTS_DIGIT;
}

static unsigned pair_bit(uintptr_t address)
{
    return address % 16 ? 2 : 1;
}

/* The other block of a pair may be another thread's. */
static void change_pair(uintptr_t address, uint8_t *byte, bool is_present)
{
    uint8_t seen = __atomic_load_n(byte, __ATOMIC_RELAXED), wanted;
    do {
        unsigned bits = is_pair(seen) ? seen - STARTS_LONG : 0;
        bits = is_present ? bits | pair_bit(address) : bits & ~pair_bit(address);
        wanted = bits ? (uint8_t)(STARTS_LONG + bits) : 0;
    } while (!__atomic_compare_exchange_n(byte, &seen, wanted, false, __ATOMIC_RELAXED,
                                          __ATOMIC_RELAXED));
}

void starts_add_rare(uintptr_t address, size_t words)
{
    uint8_t **leaves =
        fill((void **)&starts_table[starts_top_index(address)], STARTS_LEVEL_SIZE * sizeof *leaves);
    if (leaves)
        fill((void **)&leaves[starts_leaf_index(address)], LEAF_SIZE);
    uint8_t *byte = starts_byte(address);
    if (!byte || address % (words < 2 ? 8 : 16)) {
        __atomic_store_n(&has_missed, true, __ATOMIC_RELAXED);
    } else if (words < 2) {
        change_pair(address, byte, true);
    } else if (words < STARTS_LONG) {
        *byte = (uint8_t)words;
    } else if (words >= PAGE / 8) {
        __atomic_store_n(page_word(byte, address), words * PAGE + address % PAGE, __ATOMIC_RELAXED);
    } else {
        for (int i = 0; i < DIGITS; i++)
            byte[1 + i] = (uint8_t)(words >> 7 * i | STARTS_DIGIT);
        __atomic_store_n(byte, STARTS_LONG, __ATOMIC_RELEASE);
    }
}

void starts_remove_rare(uintptr_t address, uint8_t *byte)
{
    if (is_pair(__atomic_load_n(byte, __ATOMIC_RELAXED)))
        change_pair(address, byte, false);
    else if (large_size(byte, address))
        __atomic_store_n(page_word(byte, address), 0, __ATOMIC_RELAXED);
}

static size_t size_in(const uint8_t *byte, uintptr_t address)
{
    uint8_t code = __atomic_load_n(byte, __ATOMIC_RELAXED);
    if (is_pair(code))
        return (code - STARTS_LONG) & pair_bit(address) ? 8 : 0;
    if (address % 16 || code >= STARTS_DIGIT)
        return 0;
    if (code < STARTS_LONG)
        return code * 8UL;
    size_t words = 0;
    for (int i = 0; i < DIGITS; i++)
        words |= (size_t)(byte[1 + i] % STARTS_DIGIT) << 7 * i;
    return words * 8;
}

size_t starts_size(uintptr_t address)
{
    const uint8_t *byte = starts_byte(address);
    return byte ? large_size(byte, address) ?: size_in(byte, address) : 0;
}

bool starts_is_complete(void)
{
    return !__atomic_load_n(&has_missed, __ATOMIC_RELAXED);
}

static void visit_page(const uint8_t *bytes, uintptr_t base, void (*visit)(uintptr_t, size_t))
{
    uint64_t large = *page_word(bytes, base);
    for (size_t group = 0; group < PAGE / 16; group += sizeof(uint64_t)) {
        uint64_t codes;
        memcpy(&codes, bytes + group, sizeof codes);
        for (size_t index = group; codes; index++, codes >>= 8) {
            for (uintptr_t half = 0; (uint8_t)codes && half < 16; half += 8) {
                /* Nothing starts behind a large block, unless that was freed past the hooks. */
                if (large && index * 16 >= large % PAGE) {
                    visit(base + large % PAGE, large / PAGE * 8);
                    large = 0;
                }
                size_t size = size_in(bytes + index, half);
                if (size)
                    visit(base + index * 16 + half, size);
            }
        }
    }
    if (large)
        visit(base + large % PAGE, large / PAGE * 8);
}

static void visit_leaf(const uint8_t *leaf, uintptr_t base, void (*visit)(uintptr_t, size_t))
{
    for (size_t page = 0; page < LEAF_PAGES; page++)
        visit_page(leaf + page * (PAGE / 16), base + page * PAGE, visit);
}

void starts_for_each(void (*visit)(uintptr_t address, size_t size))
{
    for (uintptr_t top = 0; top < STARTS_LEVEL_SIZE; top++)
        for (uintptr_t leaf = 0; starts_table[top] && leaf < STARTS_LEVEL_SIZE; leaf++)
            if (starts_table[top][leaf])
                visit_leaf(starts_table[top][leaf],
                           (top << STARTS_LEVEL_BITS | leaf) << STARTS_LEAF_SHIFT, visit);
}
