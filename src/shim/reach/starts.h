/* Where every block starts, and how long it is: a byte for each 16 bytes of address, in a table of
 * three levels. It takes no lock, since the thread that has a block is the only one to write its
 * byte. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    STARTS_ADDRESS_BITS = 48,
    STARTS_LEAF_SHIFT = 24, /* a leaf covers 16 MiB */
    STARTS_LEVEL_BITS = 12,
    STARTS_LEVEL_SIZE = 1 << STARTS_LEVEL_BITS,
};

/* A byte below STARTS_LONG is a size in words, or 0 for no block. After STARTS_LONG the size comes
 * in bytes of 7 bits each, with the top bit set. STARTS_LONG plus 1, 2 or 3 has a bit for each of
 * two one-word blocks. Blocks of a page or more have no byte, and are recorded by page. */
enum { STARTS_LONG = 124, STARTS_DIGIT = 128 };

extern uint8_t **starts_table[STARTS_LEVEL_SIZE] __attribute__((visibility("hidden")));

static inline unsigned starts_top_index(uintptr_t address)
{
    return address >> (STARTS_LEAF_SHIFT + STARTS_LEVEL_BITS) & (STARTS_LEVEL_SIZE - 1);
}

static inline unsigned starts_leaf_index(uintptr_t address)
{
    return address >> STARTS_LEAF_SHIFT & (STARTS_LEVEL_SIZE - 1);
}

/* NULL if no block has started nearby. */
static inline uint8_t *starts_byte(uintptr_t address)
{
    uint8_t **leaves = __atomic_load_n(&starts_table[starts_top_index(address)], __ATOMIC_RELAXED);
    uint8_t *leaf =
        leaves ? __atomic_load_n(&leaves[starts_leaf_index(address)], __ATOMIC_RELAXED) : NULL;
    return leaf ? leaf + (address & ((1 << STARTS_LEAF_SHIFT) - 1)) / 16 : NULL;
}

void starts_add_rare(uintptr_t address, size_t words);
void starts_remove_rare(uintptr_t address, uint8_t *byte);

static inline void starts_add(uintptr_t address, size_t size)
{
    size_t words = (size + 7) / 8;
    uint8_t *byte = starts_byte(address);
    if (__builtin_expect(byte && words >= 2 && words < STARTS_LONG && address % 16 == 0, 1))
        *byte = (uint8_t)words;
    else
        starts_add_rare(address, words);
}

static inline void starts_remove(uintptr_t address)
{
    uint8_t *byte = starts_byte(address);
    if (!byte)
        return;
    uint8_t code = __atomic_load_n(byte, __ATOMIC_RELAXED);
    if (__builtin_expect(code && code <= STARTS_LONG, 1))
        *byte = 0;
    else
        starts_remove_rare(address, byte);
}

/* The size of the block at `address`, rounded up to words; 0 if none starts there. */
size_t starts_size(uintptr_t address);

/* False once a block could not be recorded. What it points to might then look lost. */
bool starts_is_complete(void);

/* Visits every block in order of address. */
void starts_for_each(void (*visit)(uintptr_t address, size_t size));
