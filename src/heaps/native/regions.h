/* What the finders share. */
#pragma once

#include "heaps/native/native_heap.h"

enum { REGIONS_PAGE = 4096 };

static inline uintptr_t word_at(struct native_heap *heap, uintptr_t address)
{
    return peek_word(&heap->peek, address);
}

/* Passes over a region that does not lie in the address space, and returns false. */
bool regions_add(struct native_heap *heap, struct region region);

static inline void regions_add_freed(struct native_heap *heap, uintptr_t block)
{
    SCRATCH_PUSH(heap->target->scratch, &heap->freed, {block});
}

/* Adds a list that is linked through its blocks' first words, and returns its length. It ends
 * after `most` blocks, or at one that lies outside `span`. */
size_t regions_add_free_list(struct native_heap *heap, uintptr_t first, struct span span,
                             size_t most);

static inline void regions_fail(struct native_heap *heap, const char *fault)
{
    heap->fault = heap->fault ?: fault;
}

/* For counts that disagree, as a few may for a moment while a thread runs. A block that is then
 * listed by mistake is not lost, since the scan's later passes will miss it. */
static inline void regions_doubt(struct native_heap *heap, const char *fault)
{
    heap->doubt = fault;
    heap->doubts++;
}

/* If `leaf` is a leaf of a radix tree of pages, its index in the root plus 1; or else 0. An entry
 * must then lead to a record whose `first_page` leads back to the entry. */
uintptr_t regions_leaf_number(struct native_heap *heap, uintptr_t leaf, unsigned bits,
                              uintptr_t (*first_page)(struct native_heap *, uintptr_t entry));

/* The address of the first word in the modules' variables that passes the test, or 0. Words that
 * are 0 are not tried. The search is made in the first walk, and remembered under `number`. */
uintptr_t regions_find_anchor(struct native_heap *heap, size_t number,
                              bool (*test)(struct native_heap *, uintptr_t place, uintptr_t word));

/* Where a living thread's static variables may lie. Empty for one that has ended. */
struct span regions_thread_locals(const struct native_heap *heap, size_t thread);

bool regions_is_writable(const struct native_heap *heap, uintptr_t address);

/* A core does not tell which pages were resident, but one that is all zeros probably was not. */
uint64_t regions_resident_bytes(struct native_heap *heap, struct span pages);

/* For the walk, in order of address: a block that its region takes to be in use; and free memory.
 */
void regions_visit_block(struct native_heap *heap, struct span block);
void regions_count_free(struct native_heap *heap, struct span span);
