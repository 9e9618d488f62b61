#include "shim/reach/starts.h"

#include "shim/base/os.h"
#include "shim/base/thread.h"
#include "shim/reach/guide.h"

enum {
    /* Another thread may be a few instructions short of writing to the table. */
    RELEASE_WAITS = 20,
    RELEASE_WAIT = 10000000,
};

struct block_table_branch *starts_table[BLOCK_TABLE_FAN];

/* Fills an empty slot of the table, unless another thread is quicker. */
static void *fill(void *place, size_t size)
{
    void **slot = place, *present = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
    if (present || __atomic_load_n(&guide.lacks_blocks, __ATOMIC_RELAXED))
        return present;
    void *fresh = os_map(size);
    if (!fresh || __atomic_compare_exchange_n(slot, &present, fresh, false, __ATOMIC_ACQ_REL,
                                              __ATOMIC_ACQUIRE))
        return fresh;
    os_unmap(fresh, size);
    return present;
}

/* Or NULL. */
static uint64_t *page_word(uintptr_t address)
{
    struct block_table_branch *branch = starts_branch(address);
    uint64_t *pages =
        branch ? __atomic_load_n(&branch->pages[block_table_leaf_index(address)], __ATOMIC_RELAXED)
               : NULL;
    return pages ? pages + block_table_leaf_offset(address) / BLOCK_TABLE_PAGE : NULL;
}

static size_t large_size(const uint64_t *place, uintptr_t address)
{
    uint64_t word = place ? __atomic_load_n(place, __ATOMIC_RELAXED) : 0;
    return word % BLOCK_TABLE_PAGE == address % BLOCK_TABLE_PAGE ? word / BLOCK_TABLE_PAGE * 8 : 0;
}

static bool is_pair(uint8_t code)
{
    return code > BLOCK_TABLE_LONG && code < BLOCK_TABLE_EARLY;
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
        unsigned bits = is_pair(seen) ? seen - BLOCK_TABLE_LONG : 0;
        bits = is_present ? bits | pair_bit(address) : bits & ~pair_bit(address);
        wanted = bits ? (uint8_t)(BLOCK_TABLE_LONG + bits) : 0;
    } while (!__atomic_compare_exchange_n(byte, &seen, wanted, false, __ATOMIC_RELAXED,
                                          __ATOMIC_RELAXED));
}

/* Of a block that starts at `address`, in the middle of a granule; or 0. */
static size_t early_size(uintptr_t address)
{
    const uint8_t *byte = address % BLOCK_TABLE_GRANULE == 8 ? starts_byte(address + 8) : NULL;
    return byte ? 8UL * block_table_early_words(__atomic_load_n(byte, __ATOMIC_RELAXED)) : 0;
}

void starts_add_rare(uintptr_t start, size_t words, struct block_tag tag)
{
    const uintptr_t address = block_table_key(start, 8 * words);
    const size_t early_code = BLOCK_TABLE_EARLY + words - BLOCK_TABLE_FEWEST_EARLY_WORDS;
    const bool is_large = words >= BLOCK_TABLE_PAGE / 8;
    const unsigned index = block_table_leaf_index(address);
    struct block_table_branch *branch =
        fill(&starts_table[block_table_branch_index(address)], sizeof *branch);
    uint8_t *leaf = !branch    ? NULL
                    : is_large ? fill(&branch->pages[index], BLOCK_TABLE_PAGES_SIZE)
                               : fill(&branch->bytes[index], BLOCK_TABLE_BYTES_SIZE);
    if (!leaf || start % 8 ||
        (address != start && !block_table_early_words((unsigned)early_code))) {
        __atomic_store_n(&guide.lacks_blocks, true, __ATOMIC_RELAXED);
        return;
    }
    if (is_large) {
        starts_set_tag(leaf + block_table_large_tag(address), tag, start, words);
        __atomic_store_n((uint64_t *)leaf + block_table_leaf_offset(address) / BLOCK_TABLE_PAGE,
                         words * BLOCK_TABLE_PAGE + address % BLOCK_TABLE_PAGE, __ATOMIC_RELAXED);
        return;
    }
    uint8_t *byte = leaf + block_table_leaf_offset(address) / BLOCK_TABLE_GRANULE;
    if (words < 2) {
        change_pair(address, byte, true);
        return;
    }
    starts_set_tag(leaf + block_table_small_tag(address), tag, start, words);
    if (words < BLOCK_TABLE_LONG) {
        __atomic_store_n(byte, (uint8_t)(address == start ? words : early_code), __ATOMIC_RELAXED);
    } else {
        for (int i = 0; i < BLOCK_TABLE_DIGITS; i++)
            __atomic_store_n(&byte[1 + i], (uint8_t)(words >> 7 * i | BLOCK_TABLE_DIGIT),
                             __ATOMIC_RELAXED);
        __atomic_store_n(byte, BLOCK_TABLE_LONG, __ATOMIC_RELEASE);
    }
}

static struct block_tag *large_tag(uint64_t *word, uintptr_t address)
{
    uint64_t *leaf = word - block_table_leaf_offset(address) / BLOCK_TABLE_PAGE;
    return (struct block_tag *)((char *)leaf + block_table_large_tag(address));
}

unsigned starts_remove_rare(uintptr_t address, uint8_t *byte)
{
    uint64_t *word = page_word(address);
    if (early_size(address)) {
        byte = starts_byte(address + 8);
        __atomic_store_n(byte, 0, __ATOMIC_RELAXED);
        return __atomic_load_n(&starts_small_tag(byte, address + 8)->id, __ATOMIC_RELAXED);
    }
    if (byte && is_pair(__atomic_load_n(byte, __ATOMIC_RELAXED))) {
        change_pair(address, byte, false);
    } else if (large_size(word, address)) {
        __atomic_store_n(word, 0, __ATOMIC_RELAXED);
        return __atomic_load_n(&large_tag(word, address)->id, __ATOMIC_RELAXED);
    }
    return 0;
}

static size_t small_size(const uint8_t *byte, uintptr_t address)
{
    uint8_t code = byte ? __atomic_load_n(byte, __ATOMIC_RELAXED) : 0;
    if (is_pair(code))
        return (code - BLOCK_TABLE_LONG) & pair_bit(address) ? 8 : 0;
    if (address % 16 || code >= BLOCK_TABLE_EARLY)
        return 0;
    if (code < BLOCK_TABLE_LONG)
        return code * 8UL;
    size_t words = 0;
    for (int i = 0; i < BLOCK_TABLE_DIGITS; i++)
        words |= (size_t)(__atomic_load_n(&byte[1 + i], __ATOMIC_RELAXED) % BLOCK_TABLE_DIGIT)
                 << 7 * i;
    return words * 8;
}

size_t starts_size(uintptr_t address)
{
    return small_size(starts_byte(address), address) ?: early_size(address) ?: large_size(page_word(address), address);
}

struct block_tag *starts_tag(uintptr_t address)
{
    if (address % 8 || address >> (BLOCK_TABLE_LEAF_SHIFT + 2 * BLOCK_TABLE_FAN_BITS))
        return NULL;
    uint8_t *byte = starts_byte(address);
    if (small_size(byte, address) >= BLOCK_TABLE_GRANULE)
        return starts_small_tag(byte, address);
    if (early_size(address))
        return starts_small_tag(starts_byte(address + 8), address + 8);
    uint64_t *word = page_word(address);
    return large_size(word, address) ? large_tag(word, address) : NULL;
}

static bool is_page_empty(uintptr_t page)
{
    static const uint8_t NONE[BLOCK_TABLE_PAGE / BLOCK_TABLE_GRANULE];
    const uint8_t *bytes = starts_byte(page);
    const uint64_t *word = page_word(page);
    return (!word || !*word) && (!bytes || __builtin_memcmp(bytes, NONE, sizeof NONE) == 0);
}

uintptr_t starts_next(uintptr_t address, uintptr_t end)
{
    for (; address < end; address += 8) {
        if (address % BLOCK_TABLE_PAGE == 0 && is_page_empty(address))
            address += BLOCK_TABLE_PAGE - 16; /* The last word's block is the next page's. */
        else if (starts_size(address))
            return address;
    }
    return 0;
}

bool starts_release(void)
{
    static struct block_table_branch *taken[BLOCK_TABLE_FAN];
    static uint32_t has_begun, is_done;
    if (__atomic_exchange_n(&has_begun, true, __ATOMIC_ACQ_REL)) {
        bool was_done = __atomic_load_n(&is_done, __ATOMIC_ACQUIRE);
        for (int i = 0; i < 2 * RELEASE_WAITS && !__atomic_load_n(&is_done, __ATOMIC_ACQUIRE); i++)
            os_wait(&is_done, false, RELEASE_WAIT);
        return !was_done;
    }
    __atomic_store_n(&guide.lacks_blocks, true, __ATOMIC_SEQ_CST);
    for (size_t i = 0; i < BLOCK_TABLE_FAN; i++)
        if (starts_table[i])
            taken[i] = __atomic_exchange_n(&starts_table[i], NULL, __ATOMIC_SEQ_CST);
    for (int i = 0; i < RELEASE_WAITS && !thread_is_programs_only(); i++)
        os_wait(&is_done, false, RELEASE_WAIT);
    for (size_t i = 0; i < BLOCK_TABLE_FAN; i++) {
        for (size_t leaf = 0; taken[i] && leaf < BLOCK_TABLE_FAN; leaf++) {
            os_unmap(taken[i]->bytes[leaf], BLOCK_TABLE_BYTES_SIZE);
            os_unmap(taken[i]->pages[leaf], BLOCK_TABLE_PAGES_SIZE);
        }
        os_unmap(taken[i], sizeof *taken[i]);
    }
    __atomic_store_n(&is_done, true, __ATOMIC_RELEASE);
    return true;
}
