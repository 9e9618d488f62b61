/* Where every block starts, and how long it is: see common/scan/block_table.h. It takes no lock,
 * since the thread that has a block is the only one to write its entry. Others only stamp its tag.
 */
#pragma once

#include "common/scan/block_table.h"

#include <stdbool.h>
#include <stddef.h>

extern struct block_table_branch *starts_table[BLOCK_TABLE_FAN]
    __attribute__((visibility("hidden")));

static inline struct block_table_branch *starts_branch(uintptr_t address)
{
    return __atomic_load_n(&starts_table[block_table_branch_index(address)], __ATOMIC_RELAXED);
}

/* NULL if no small block has started nearby. */
static inline uint8_t *starts_byte(uintptr_t address)
{
    struct block_table_branch *branch = starts_branch(address);
    uint8_t *leaf =
        branch ? __atomic_load_n(&branch->bytes[block_table_leaf_index(address)], __ATOMIC_RELAXED)
               : NULL;
    return leaf ? leaf + block_table_leaf_offset(address) / BLOCK_TABLE_GRANULE : NULL;
}

static inline struct block_tag *starts_small_tag(uint8_t *byte, uintptr_t address)
{
    uint8_t *leaf = byte - block_table_leaf_offset(address) / BLOCK_TABLE_GRANULE;
    return (struct block_tag *)(leaf + block_table_small_tag(address));
}

static inline void starts_set_tag(void *place, struct block_tag tag, uintptr_t address,
                                  size_t words)
{
    struct block_tag *stored = place;
    __atomic_store_n(&stored->id, tag.id, __ATOMIC_RELAXED);
    if (block_table_has_slack(address, 8 * words))
        __atomic_store_n(&stored->slack, tag.slack, __ATOMIC_RELAXED);
}

void starts_add_rare(uintptr_t start, size_t words, struct block_tag tag);
unsigned starts_remove_rare(uintptr_t address, uint8_t *byte);

static inline void starts_add(uintptr_t address, size_t size, struct block_tag tag)
{
    size_t words = (size + 7) / 8;
    uint8_t *byte = starts_byte(address);
    if (__builtin_expect(byte && words >= 2 && words < BLOCK_TABLE_LONG && address % 16 == 0, 1)) {
        starts_set_tag(starts_small_tag(byte, address), tag, address, words);
        __atomic_store_n(byte, (uint8_t)words, __ATOMIC_RELAXED);
    } else {
        starts_add_rare(address, words, tag);
    }
}

/* Returns the id in the block's tag, or 0. */
static inline unsigned starts_remove(uintptr_t address)
{
    uint8_t *byte = starts_byte(address);
    uint8_t code = byte ? __atomic_load_n(byte, __ATOMIC_RELAXED) : 0;
    if (__builtin_expect(!code || code > BLOCK_TABLE_LONG, 0))
        return address ? starts_remove_rare(address, byte) : 0;
    __atomic_store_n(byte, 0, __ATOMIC_RELAXED);
    return __atomic_load_n(&starts_small_tag(byte, address)->id, __ATOMIC_RELAXED);
}

/* The tag of the block that starts at `address`, which may be any word; or NULL. */
struct block_tag *starts_tag(uintptr_t address);

/* The size of the block at `address`, rounded up to words; 0 if none starts there. */
size_t starts_size(uintptr_t address);

/* The first block from `address` on and below `end`, or 0. */
uintptr_t starts_next(uintptr_t address, uintptr_t end);

/* Gives the table's memory back, which ends all scans. False if it had none. */
bool starts_release(void);
