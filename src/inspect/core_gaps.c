#include "inspect/core_gaps.h"

#include "scan/losses.h"

enum { USUAL_DESCRIPTOR_LIMIT = 1024, HIGHEST_DESCRIPTOR = 1 << 20, FIRST_BYTES = 1024 };

/* gdb writes nothing at all for such memory, and the kernel writes the same as for memory that was
 * never touched. A pointer to its first page is then the only trace. */
static bool is_left_out(struct target *target, uintptr_t address)
{
    const uintptr_t lowest_mapping = 1UL << 40, largest_gap = 1UL << 40;
    if (address % PEEK_PAGE || address < lowest_mapping)
        return false;
    const size_t index = SPANS_FIRST_ABOVE(&target->mappings, address);
    if (index == target->mappings.count)
        return false;
    const struct target_mapping *mapping = &target->mappings.items[index];
    if (mapping->span.start <= address)
        return mapping->is_writable && !target->view(target, address, 1);
    /* The gap below the first stack has never been mapped. */
    return mapping->span.start - address < largest_gap && strcmp(mapping->path, "[stack]") != 0;
}

static bool points_to_left_out_memory(struct heap_view *view)
{
    struct scan *scan = view->scan;
    for (size_t i = 0; i < scan->roots.areas.count; i++) {
        const struct root_area *area = &scan->roots.areas.items[i];
        struct span rest = area->span;
        if (area->module && view->program->modules[area->module - 1].is_glibc)
            continue;
        for (struct window_piece piece; window_next(&scan->window, &rest, &piece);)
            for (size_t at = 0; at < piece.count; at++)
                if (is_left_out(scan->target, piece.words[at]))
                    return true;
    }
    return false;
}

/* By default no core has a shared file's pages, and coredump_filter can leave out more. */
static bool lacks_writable_mapping(struct heap_view *view)
{
    struct target *target = view->scan->target;
    for (size_t i = 0; i < target->mappings.count; i++) {
        const struct target_mapping *mapping = &target->mappings.items[i];
        if (mapping->inode && mapping->is_writable && !mapping->may_hold_pointers &&
            !program_module_at(view->program, mapping->span.start))
            return true;
    }
    return false;
}

static const char *left_out_memory(struct heap_view *view)
{
    if (lacks_writable_mapping(view))
        return "a shared or mapped file that the core leaves out";
    return program_may_call(view->program, "madvise") && points_to_left_out_memory(view)
               ? "memory that the core leaves out (MADV_DONTDUMP)"
               : NULL;
}

static bool may_hold_descriptor(struct heap_view *view, struct span block)
{
    for (uintptr_t at = block.start; at < block.end && at < block.start + FIRST_BYTES; at += 8) {
        const uintptr_t word = peek_word(view->peek, at);
        const uint32_t low = word, high = word >> 32;
        if (((low && low < HIGHEST_DESCRIPTOR) || (high && high < HIGHEST_DESCRIPTOR)) &&
            !target_mapping_at(view->scan->target, word))
            return true;
    }
    return false;
}

const char *core_gaps_judge(struct heap_view *view)
{
    struct scan *scan = view->scan;
    const char *left_out = scan->marked_count < scan->blocks.count ? left_out_memory(view) : NULL;
    if (left_out) {
        scan->roots.unseen_registers = UINT32_MAX;
        losses_judge(scan, NULL);
        return left_out;
    }
    if (!program_may_call(view->program, "epoll_ctl")) {
        losses_judge(scan, NULL);
        return NULL;
    }
    /* Each descriptor has one word in a set. Beyond the usual number of them, a tree is taken to be
     * a descriptor's only if its top, or a block just below that, may have the number. */
    scan->roots.unseen_registers += USUAL_DESCRIPTOR_LIMIT;
    losses_judge(scan, NULL);
    for (struct block_cursor cursor = {0};
         scan_is_sound(scan) && block_index_next(&scan->blocks, &cursor);) {
        const uint32_t top = scan->parents[cursor.id] ?: cursor.id;
        if (losses_is_lost(scan, cursor.id) && !scan->parents[top] &&
            may_hold_descriptor(view, cursor.span))
            losses_doubt(scan, top);
    }
    return "an epoll set (no core has those)";
}
