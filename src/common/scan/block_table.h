/* The layout of the table in which the shim records every block, and from which a scan lists them.
 *
 * A directory leads to branches, and a branch to one leaf for each 16 MiB of addresses. A leaf has
 * a byte for each 16 bytes of address. Blocks of a page or more would touch those bytes sparsely,
 * so they have a word for each page instead. Each kind of leaf ends with its blocks' tags. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    BLOCK_TABLE_FAN_BITS = 12,
    BLOCK_TABLE_FAN = 1 << BLOCK_TABLE_FAN_BITS,
    BLOCK_TABLE_LEAF_SHIFT = 24,
    BLOCK_TABLE_GRANULE = 16,
    BLOCK_TABLE_PAGE = 4096,
    BLOCK_TABLE_LEAF_PAGES = (1 << BLOCK_TABLE_LEAF_SHIFT) / BLOCK_TABLE_PAGE,
    /* A size's digits may run past the last granule's byte. */
    BLOCK_TABLE_LEAF_BYTES = (1 << BLOCK_TABLE_LEAF_SHIFT) / BLOCK_TABLE_GRANULE + 8,
};

/* A byte below BLOCK_TABLE_LONG is a size in words, or 0 for no block. After BLOCK_TABLE_LONG the
 * size follows in two bytes of 7 bits each, with the top bit set. BLOCK_TABLE_LONG plus 1, 2 or 3
 * has a bit for each of two one-word blocks.
 *
 * Some allocators align small blocks to only a word. One that starts in the middle of a granule is
 * entered under the next, as BLOCK_TABLE_EARLY plus its words beyond the fewest. */
enum { BLOCK_TABLE_LONG = 116, BLOCK_TABLE_EARLY = 120, BLOCK_TABLE_DIGIT = 128 };
enum { BLOCK_TABLE_DIGITS = 2, BLOCK_TABLE_FEWEST_EARLY_WORDS = 3 };

/* Small blocks have half a tag for each granule whose first word is theirs. So some lack `slack`,
 * and those of 8 bytes have no tag. A tag stays behind when its block is freed. */
struct block_tag {
    uint16_t id;    /* see call_sites.h */
    uint16_t slack; /* its size in the table less what was asked for, or UINT16_MAX if more */
};

enum {
    BLOCK_TABLE_BYTES_SIZE = BLOCK_TABLE_LEAF_BYTES * (1 + sizeof(uint16_t)),
    BLOCK_TABLE_PAGES_SIZE = BLOCK_TABLE_LEAF_PAGES * (sizeof(uint64_t) + sizeof(struct block_tag)),
};

/* A page's word is the size in words times BLOCK_TABLE_PAGE, plus the block's offset in the page.
 */
struct block_table_branch {
    uint8_t *bytes[BLOCK_TABLE_FAN];
    uint64_t *pages[BLOCK_TABLE_FAN];
};

static inline unsigned block_table_branch_index(uintptr_t address)
{
    return address >> (BLOCK_TABLE_LEAF_SHIFT + BLOCK_TABLE_FAN_BITS) & (BLOCK_TABLE_FAN - 1);
}

static inline unsigned block_table_leaf_index(uintptr_t address)
{
    return address >> BLOCK_TABLE_LEAF_SHIFT & (BLOCK_TABLE_FAN - 1);
}

static inline uintptr_t block_table_leaf_offset(uintptr_t address)
{
    return address & ((1 << BLOCK_TABLE_LEAF_SHIFT) - 1);
}

/* The address under which a block is entered. */
static inline uintptr_t block_table_key(uintptr_t address, uintptr_t size)
{
    return size >= BLOCK_TABLE_GRANULE && size < BLOCK_TABLE_PAGE ? address + (address & 8)
                                                                  : address;
}

static inline bool block_table_has_slack(uintptr_t address, uintptr_t size)
{
    return size > BLOCK_TABLE_GRANULE + (address & 8);
}

/* The size of the block that starts a word before the granule of `code`, or 0. */
static inline unsigned block_table_early_words(unsigned code)
{
    return code >= BLOCK_TABLE_EARLY && code < BLOCK_TABLE_DIGIT
               ? code - BLOCK_TABLE_EARLY + BLOCK_TABLE_FEWEST_EARLY_WORDS
               : 0;
}

/* Where a block's tag lies, in bytes from the start of its leaf. */
static inline uintptr_t block_table_small_tag(uintptr_t address)
{
    return BLOCK_TABLE_LEAF_BYTES +
           block_table_leaf_offset(address) / BLOCK_TABLE_GRANULE * sizeof(uint16_t);
}

static inline uintptr_t block_table_large_tag(uintptr_t address)
{
    return BLOCK_TABLE_LEAF_PAGES * sizeof(uint64_t) +
           block_table_leaf_offset(address) / BLOCK_TABLE_PAGE * sizeof(struct block_tag);
}
