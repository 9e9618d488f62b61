/* A process that exists only as bytes in the test, with a heap whose blocks the test lists. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "scan/losses.h"
#include "scan/mark.h"
#include "scan/sweep.h"
#include "unit.h"

enum { FAKE_MOST_MAPPINGS = 8, FAKE_MOST_THREADS = 4, FAKE_PAGE = 4096 };

#define FAKE_HEAP 0x560000000000UL
#define FAKE_HEAP_SIZE (256UL << 20)

struct fake {
    struct target target;
    struct heap heap;
    struct scratch scratch;
    struct scan scan;
    const uint64_t *is_of_interest;
    struct root_hints hints;

    struct target_mapping mappings[FAKE_MOST_MAPPINGS];
    char *contents[FAKE_MOST_MAPPINGS];
    struct target_thread threads[FAKE_MOST_THREADS];
    size_t mapping_count, thread_count;
    struct span *blocks; /* a freed one is empty */
    size_t block_count;
    uintptr_t top;

    /* Stands for the running program. It is called as each pass begins. */
    void (*run)(struct fake *fake);
    unsigned passes;
};

static char *fake_place(struct fake *fake, uintptr_t address)
{
    for (size_t i = 0; i < fake->mapping_count; i++)
        if (span_holds(fake->mappings[i].span, address))
            return fake->contents[i] + (address - fake->mappings[i].span.start);
    return NULL;
}

static void fake_store(struct fake *fake, uintptr_t address, uintptr_t word)
{
    char *place = fake_place(fake, address);
    if (!place)
        abort();
    memcpy(place, &word, sizeof(word));
}

/* In order of address. */
static void fake_map(struct fake *fake, uintptr_t start, size_t size, const char *path)
{
    fake->contents[fake->mapping_count] = calloc(1, size);
    fake->mappings[fake->mapping_count++] = (struct target_mapping){
        {start, start + size}, 0, *path == '/', path, true, true, false, false, true};
}

/* As glibc would, it leaves a word between blocks. */
static uintptr_t fake_allocate(struct fake *fake, size_t size)
{
    if (!(fake->block_count & (fake->block_count - 1)))
        fake->blocks = reallocarray(fake->blocks, 2 * fake->block_count + 1, sizeof(*fake->blocks));
    const struct span block = {fake->top, fake->top + size};
    fake->top = block.end + 8;
    fake->blocks[fake->block_count++] = block;
    return block.start;
}

static bool fake_refresh(struct target *target)
{
    struct fake *fake = (struct fake *)target;
    if (fake->run)
        fake->run(fake);
    fake->passes++;
    target->mappings.items = fake->mappings;
    target->mappings.count = fake->mapping_count;
    target->threads.items = fake->threads;
    target->threads.count = fake->thread_count;
    return true;
}

static bool fake_has_run(struct target *target)
{
    return ((struct fake *)target)->run;
}

static size_t fake_read(struct target *target, uintptr_t address, void *buffer, size_t size)
{
    const struct target_mapping *mapping = target_mapping_at(target, address);
    size = mapping ? span_size(span_overlap(mapping->span, (struct span){address, address + size}))
                   : 0;
    if (size)
        memcpy(buffer, fake_place((struct fake *)target, address), size);
    return size;
}

static struct span fake_first_written(struct target *target, struct span span, size_t most)
{
    (void)most;
    size_t index = SPANS_FIRST_ABOVE(&target->mappings, span.start);
    return index < target->mappings.count ? span_overlap(span, target->mappings.items[index].span)
                                          : (struct span){0, 0};
}

static void fake_walk(struct heap *heap, const struct heap_visitor *visitor)
{
    const struct fake *fake = (struct fake *)((char *)heap - offsetof(struct fake, heap));
    visitor->other(visitor->context, (struct span){0, FAKE_HEAP});
    for (size_t i = 0; i < fake->block_count; i++)
        if (!span_is_empty(fake->blocks[i]))
            visitor->block(visitor->context, fake->blocks[i]);
    visitor->other(visitor->context, (struct span){FAKE_HEAP + FAKE_HEAP_SIZE, 1UL << 47});
}

static size_t fake_maps_left = SIZE_MAX;

static void *fake_map_scratch(size_t size)
{
    return fake_maps_left && fake_maps_left-- ? calloc(1, size) : NULL;
}

static void fake_unmap_scratch(void *address, size_t size)
{
    (void)size;
    free(address);
}

static struct fake *fake_new(void)
{
    static const struct target_methods METHODS = {fake_refresh, fake_has_run, fake_read,
                                                  .first_written = fake_first_written};
    struct fake *fake = calloc(1, sizeof(*fake));
    fake->scratch = (struct scratch){fake_map_scratch, fake_unmap_scratch, .chunks = NULL};
    fake->target = (struct target){&METHODS, &fake->scratch, .page_size = FAKE_PAGE};
    fake->heap.walk = fake_walk;
    fake->top = FAKE_HEAP;
    fake_map(fake, FAKE_HEAP, FAKE_HEAP_SIZE, "[heap]");
    return fake;
}

/* Returns whether it came to a result. */
static bool fake_scan(struct fake *fake)
{
    struct scan *scan = &fake->scan;
    scratch_release(&fake->scratch);
    memset(scan, 0, sizeof(*scan));
    scan->target = &fake->target;
    scan->heap = &fake->heap;
    scan->is_of_interest = fake->is_of_interest;
    fake->passes = 0;
    scan_read(scan, &fake->hints);
    if (scan_is_sound(scan))
        mark_from_roots(scan);
    if (scan_is_sound(scan))
        sweep_confirm(scan);
    if (scan_is_sound(scan))
        losses_judge(scan, NULL);
    return scan_is_sound(scan);
}

static uint32_t fake_id(const struct fake *fake, uintptr_t address)
{
    struct span block;
    return block_index_find(&fake->scan.blocks, address, &block);
}

enum fake_verdict { HELD, PROBABLY_LOST, LOST };

static enum fake_verdict fake_verdict(const struct fake *fake, uintptr_t address)
{
    uint32_t id = fake_id(fake, address);
    assert_int_not_equal(id, 0);
    return scan_is_marked(&fake->scan, id)   ? HELD
           : losses_is_lost(&fake->scan, id) ? LOST
                                             : PROBABLY_LOST;
}

static void fake_free(struct fake *fake)
{
    scratch_release(&fake->scratch);
    for (size_t i = 0; i < fake->mapping_count; i++)
        free(fake->contents[i]);
    free(fake->blocks);
    free(fake);
}
