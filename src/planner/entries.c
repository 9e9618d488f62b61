#include "planner/entries.h"

#include "shim/hooks/allocator/entry_list.h"
#include "shim/loader/operator_list.h"
#include "util/intern.h"
#include "util/text.h"

/* A row of the shim's list, as text. */
struct row {
    const char *name, *arguments, *was_freed;
    enum patch_kind kind;
};

#define ALLOCATES(name, arguments, size) {#name, #arguments, "", PATCH_ALLOCATES},
#define STORES(name, arguments) {#name, #arguments, "", PATCH_STORES},
#define RESIZES(name, arguments, size, was_freed) {#name, #arguments, #was_freed, PATCH_RESIZES},
#define FREES(name, arguments) {#name, #arguments, "", PATCH_FREES},
#define OTHER(name, kind) {#name, "", "", kind},
/* Those that no OTHER row names get their blocks from an entry point that is patched. */
#define REPORTS(...)

/* clang-format off */
static const struct row JEMALLOC_ROWS[] = {
    STANDARD_ENTRIES(ALLOCATES, STORES, RESIZES, FREES, REPORTS)
    JEMALLOC_ENTRIES(, ALLOCATES, RESIZES, FREES, REPORTS)
    FREES(free_sized, (block))
    FREES(free_aligned_sized, (block))
    /* redis's additions */
    ALLOCATES(malloc_with_usize, (size, out), size)
    ALLOCATES(calloc_with_usize, (count, size, out), count * size)
    RESIZES(realloc_with_usize, (block, size, out, out), size, result || !size)
    FREES(free_with_usize, (block))
    OTHER(xallocx, PATCH_RESIZES_IN_PLACE)
    OTHER(mallctl, PATCH_MALLCTL)
    OTHER(mallctlbymib, PATCH_MALLCTLBYMIB)
    {0}};

/* malloc and the operators are aliases of these. Before 2.16 it has its own mmap and sbrk too. */
static const struct row TCMALLOC_ROWS[] = {
    TCMALLOC_ENTRIES(ALLOCATES, STORES, RESIZES, FREES)
    OTHER(mmap, PATCH_MMAP)
    OTHER(mmap64, PATCH_MMAP64)
    OTHER(munmap, PATCH_MUNMAP)
    OTHER(mremap, PATCH_MREMAP)
    OTHER(sbrk, PATCH_SBRK)
    {0}};

static const struct row MIMALLOC_ROWS[] = {
    MIMALLOC_ENTRIES(ALLOCATES, STORES, RESIZES, FREES, REPORTS)
    OTHER(mi_strdup, PATCH_COPIES_TEXT)
    OTHER(mi_strndup, PATCH_COPIES_TEXT)
    OTHER(mi_heap_strdup, PATCH_COPIES_TEXT)
    OTHER(mi_heap_strndup, PATCH_COPIES_TEXT)
    OTHER(mi_heap_destroy, PATCH_HEAP_DESTROY)
    {0}};
/* clang-format on */

static const struct family {
    const struct row *rows;
    /* Whatever comes before one of these in a symbol is an allocator's prefix. Exported symbols
     * are enough only if they have the first: a program may export malloc and call mallocx. */
    const char *anchors[3], *usable_size;
} FAMILIES[PLAN_FAMILIES] = {
    [PLAN_JEMALLOC] = {JEMALLOC_ROWS, {"mallocx", "mallctl", "malloc_conf"}, "malloc_usable_size"},
    [PLAN_TCMALLOC] = {TCMALLOC_ROWS, {"tc_malloc"}, "tc_malloc_size"},
    [PLAN_MIMALLOC] = {MIMALLOC_ROWS, {"mi_free", "_mi_malloc_generic"}, "mi_usable_size"},
};

static uint8_t count_commas(const char *start, const char *end)
{
    uint8_t count = 0;
    for (; start < end; start++)
        count += *start == ',';
    return count;
}

static uint8_t place_of(const char *argument, const struct row *row)
{
    const char *found = strstr(row->arguments, argument);
    return found ? count_commas(row->arguments, found) : PATCH_NO_ARGUMENT;
}

static struct patch_shape shape_of(const struct row *row)
{
    return (struct patch_shape){.kind = row->kind,
                                .failure = strcmp(row->was_freed, "true") == 0 ? PATCH_FREES_ALWAYS
                                           : strstr(row->was_freed, "!size") ? PATCH_FREES_IF_EMPTY
                                                                             : PATCH_KEEPS,
                                .block = place_of("block", row),
                                .count = place_of("count", row),
                                .size = row->kind == PATCH_FREES ? PATCH_NO_ARGUMENT
                                                                 : place_of("size", row)};
}

static void add_entry(const struct object *object, struct allocator *allocator,
                      const struct object_symbol *symbol, const struct row *row)
{
    struct function *function =
        symbol && symbol->is_function ? object_function_at(object, symbol->address) : NULL;
    /* The one function with more arguments passes its work on to others. */
    if (!function || count_commas(row->arguments, strchr(row->arguments, 0)) >= PATCH_ARGUMENTS)
        return;
    if (symbol->may_be_rewritten)
        allocator->plan.verdict = PLAN_INLINED;
    for (size_t i = 0; i < allocator->entries.count; i++)
        if (allocator->entries.items[i].function == function)
            return;
    vector_push(&allocator->entries, {function, shape_of(row), false});
}

static bool calls_one_like(const struct object *object, const struct object_symbol *symbol,
                           const char *pattern)
{
    const struct function *caller = symbol ? object_function_at(object, symbol->address) : NULL;
    for (struct branch branch = {0}; caller && object_next_branch(object, caller, &branch);) {
        const struct function *callee = object_callee(object, &branch);
        if (callee && text_matches(pattern, callee->name))
            return true;
    }
    return false;
}

/* jemalloc's operators have its fast paths in them. A program's own may put a header before each
 * block, so an operator is taken only if it calls the slow path that jemalloc's does. */
static void add_jemallocs_operators(const struct object *object, struct allocator *allocator)
{
    static const char *const NEWS[] = {NEW_OPERATORS(OPERATOR_NAME)};
    static const char *const DELETES[] = {DELETE_OPERATORS(OPERATOR_NAME)};
    static const struct row NEW = {"", "size", "", PATCH_ALLOCATES},
                            DELETE = {"", "block", "", PATCH_FREES};
    for (size_t i = 0; i < COUNT_OF(NEWS); i++) {
        const struct object_symbol *symbol = object_symbol(object, "", NEWS[i]);
        if (calls_one_like(object, symbol, "_Z*fallback*mplILb*"))
            add_entry(object, allocator, symbol, &NEW);
    }
    for (size_t i = 0; i < COUNT_OF(DELETES); i++) {
        const struct object_symbol *symbol = object_symbol(object, "", DELETES[i]);
        if (calls_one_like(object, symbol, "*je_*_default"))
            add_entry(object, allocator, symbol, &DELETE);
    }
    for (size_t i = 0; i < object->symbols.count; i++)
        if (text_ends_with(object->symbols.items[i].name, "je_sdallocx_noflags"))
            add_entry(object, allocator, &object->symbols.items[i], &DELETE);
}

static uint64_t helper(const struct object *object, const char *prefix, const char *name)
{
    const struct object_symbol *symbol = object_symbol(object, prefix, name);
    return symbol && symbol->is_function && !symbol->may_be_rewritten ? symbol->address : 0;
}

static struct allocator describe(const struct object *object, enum plan_family family,
                                 const char *prefix)
{
    struct allocator allocator = {.prefix = prefix, .plan.family = family};
    for (const struct row *row = FAMILIES[family].rows; row->name; row++) {
        /* In mimalloc, names such as vfree are aliases. Elsewhere they may mean something else. */
        if (family != PLAN_MIMALLOC || text_starts_with(row->name, "mi_"))
            add_entry(object, &allocator, object_symbol(object, prefix, row->name), row);
    }
    allocator.plan.usable_size = helper(object, prefix, FAMILIES[family].usable_size);
    if (family == PLAN_MIMALLOC)
        allocator.plan.heap_visit_blocks = helper(object, prefix, "mi_heap_visit_blocks");
    if (family == PLAN_JEMALLOC && allocator.entries.count) {
        add_jemallocs_operators(object, &allocator);
        allocator.plan.mallctl = helper(object, prefix, "mallctl");
        allocator.plan.mallctlnametomib = helper(object, prefix, "mallctlnametomib");
    }
    return allocator;
}

static bool has_entry(const struct allocator *allocator, enum patch_kind kind)
{
    for (size_t i = 0; i < allocator->entries.count; i++)
        if (allocator->entries.items[i].shape.kind == kind)
            return true;
    return false;
}

/* Arrow exports wrappers of its mimalloc, such as arrow_mi_free. They serve where the functions
 * behind them have no symbols. */
static bool only_wraps(const struct object *object, enum plan_family family, const char *prefix)
{
    return family == PLAN_MIMALLOC && *prefix && object_symbol(object, "", "mi_free");
}

static void consider(const struct object *object, allocator_list *list, enum plan_family family,
                     const char *prefix)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].plan.family == family && list->items[i].prefix == prefix)
            return;
    struct allocator allocator = describe(object, family, prefix);
    const bool is_whole = has_entry(&allocator, PATCH_ALLOCATES) ||
                          has_entry(&allocator, PATCH_STORES) ||
                          (family == PLAN_MIMALLOC && !*prefix);
    if (is_whole && !only_wraps(object, family, prefix) && list->count < PLAN_MOST_ALLOCATORS)
        vector_push(list, allocator);
    else
        vector_free(&allocator.entries);
}

allocator_list entries_find(const struct object *object, unsigned families)
{
    allocator_list list = {0};
    for (unsigned family = 0; family < PLAN_FAMILIES; family++) {
        const char *const *anchors = FAMILIES[family].anchors;
        const size_t count = !(families >> family & 1) ? 0
                             : object->has_all_symbols ? COUNT_OF(FAMILIES->anchors)
                                                       : 1;
        for (size_t i = 0; i < count && anchors[i]; i++) {
            for (size_t at = 0; at < object->symbols.count; at++) {
                const char *name = object->symbols.items[at].name;
                if (text_ends_with(name, anchors[i]))
                    consider(object, &list, family,
                             intern_bytes(name, strlen(name) - strlen(anchors[i])));
            }
        }
    }
    return list;
}
