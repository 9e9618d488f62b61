/* Reads a target's memory a word at a time and in any order, through a cache of pages. What cannot
 * be read comes out as 0. */
#pragma once

#include "target/target.h"

#include <string.h>

enum { PEEK_PAGE = 4096, PEEK_PAGES = 8192 };

struct peek {
    struct target *target;
    struct peek_page {
        uintptr_t last; /* the address of its last byte, so that 0 is none */
        const uint8_t *bytes;
    } * pages;
    uint8_t *copies;
};

/* False if the scratch has failed. */
bool peek_start(struct peek *peek, struct target *target);

/* Makes the next reads fresh ones. */
void peek_forget(struct peek *peek);

void peek_load(struct peek *peek, struct peek_page *page, uintptr_t address);

/* Valid to the end of the page, and until the next read. */
static inline const uint8_t *peek_at(struct peek *peek, uintptr_t address)
{
    struct peek_page *page = &peek->pages[address / PEEK_PAGE % PEEK_PAGES];
    if (page->last != (address | (PEEK_PAGE - 1)))
        peek_load(peek, page, address);
    return page->bytes + address % PEEK_PAGE;
}

void peek_copy(struct peek *peek, uintptr_t address, void *buffer, size_t size);

static inline uintptr_t peek_word(struct peek *peek, uintptr_t address)
{
    uintptr_t word;
    if (address % PEEK_PAGE > PEEK_PAGE - sizeof word)
        peek_copy(peek, address, &word, sizeof word);
    else
        memcpy(&word, peek_at(peek, address), sizeof word);
    return word;
}

/* False unless printable ASCII and its zero byte fit in `size` bytes. */
bool peek_name(struct peek *peek, uintptr_t address, char *name, size_t size);
