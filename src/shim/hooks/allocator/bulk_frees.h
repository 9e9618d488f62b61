/* Calls that free many blocks at once: mimalloc's mi_heap_destroy, and jemalloc's arena.N.reset and
 * arena.N.destroy. */
#pragma once

#include "shim/loader/elf_object.h"

#include <stddef.h>

#define BULK_FREES(ROW) ROW(mi_heap_destroy) ROW(mallctl) ROW(mallctlbymib)

typedef bool bulk_frees_visitor(const void *heap, const void *area, void *block, size_t size,
                                void *context);

extern struct bulk_frees {
    void (*mi_heap_destroy)(void *heap);
    int (*mallctl)(const char *name, void *old, size_t *old_size, void *value, size_t size);
    int (*mallctlbymib)(const size_t *path, size_t depth, void *old, size_t *old_size, void *value,
                        size_t size);

    bool (*mi_heap_visit_blocks)(const void *heap, bool each_block, bulk_frees_visitor *,
                                 void *context);
    int (*mallctlnametomib)(const char *name, size_t *path, size_t *depth);
} bulk_frees_real __attribute__((visibility("hidden")));

/* Fills the last two, if the allocator is the first to define them. */
void bulk_frees_find_helpers(const struct elf_object *allocator);

void bulk_frees_mi_heap_destroy(void *heap);
int bulk_frees_mallctl(const char *name, void *old, size_t *old_size, void *value, size_t size);
int bulk_frees_mallctlbymib(const size_t *path, size_t depth, void *old, size_t *old_size,
                            void *value, size_t size);
