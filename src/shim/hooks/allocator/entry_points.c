#include "shim/hooks/allocator/entry_points.h"

#include "shim/base/run.h"
#include "shim/hooks/allocator/bulk_frees.h"
#include "shim/loader/next.h"
#include "shim/loader/operator_list.h"
#include "shim/loader/rebind.h"
#include "shim/loader/substitute.h"
#include "shim/recording/allocation.h"

struct entry_points entry_points_real;

#define EACH(LIST, ROW) LIST(ROW, ROW, ROW, ROW, ROW)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define DEFINE(KIND, name, arguments, ...)                                                         \
    KIND(static, on_##name, entry_points_real.name, ENTRY_PARAMETERS arguments, arguments,         \
         ##__VA_ARGS__)
#define ALLOCATES(...) DEFINE(ALLOCATING_HOOK, __VA_ARGS__)
#define STORES(...) DEFINE(STORING_HOOK, __VA_ARGS__)
#define RESIZES(...) DEFINE(RESIZING_HOOK, __VA_ARGS__)
#define FREES(...) DEFINE(FREEING_HOOK, __VA_ARGS__)
#define REPORTS(...) DEFINE(REPORTING_HOOK, __VA_ARGS__)
PRIVATE_ENTRIES(ALLOCATES, STORES, RESIZES, FREES, REPORTS)

static const struct entry {
    const char *name;
    void *hook, *real; /* `real` is the address of the hook's pointer */
} ENTRIES[] = {
#define ENTRY(name, ...) {#name, on_##name, &entry_points_real.name},
    EACH(PRIVATE_ENTRIES, ENTRY)
#define BULK_ENTRY(name) {#name, bulk_frees_##name, &bulk_frees_real.name},
        BULK_FREES(BULK_ENTRY)};

/* Of the entries that some allocator defines. */
static struct rebinding to_hooks[COUNT_OF(ENTRIES)], to_originals[COUNT_OF(ENTRIES)];
static size_t found_count;

/* Another library may mean something else by a name such as vfree. */
bool entry_points_is_allocator(const struct elf_object *object)
{
    return elf_object_symbol(object, "malloc") || elf_object_symbol(object, "mi_malloc") ||
           elf_object_symbol(object, "tc_malloc") || elf_object_symbol(object, "je_malloc");
}

static void find_definitions(const struct elf_object *allocator)
{
    for (const struct entry *entry = ENTRIES; entry < ENTRIES + COUNT_OF(ENTRIES); entry++) {
        void *original = elf_object_function(allocator, entry->name);
        if (!original || !rebind_is_first_to_define(allocator, entry->name))
            continue;
        memcpy(entry->real, &original, sizeof original);
        to_originals[found_count] = (struct rebinding){entry->name, original};
        to_hooks[found_count++] = (struct rebinding){entry->name, entry->hook};
    }
    bulk_frees_find_helpers(allocator);
}

static void take_over_definitions(struct elf_object *allocator)
{
    size_t first = found_count;
    find_definitions(allocator);
    rebind_symbols(allocator, to_hooks + first, found_count - first);
}

/* For RTLD_DEEPBIND, and dlsym on the allocator's handle. Each hook calls the very function whose
 * symbol it takes, so a wrapper further on cannot be led in a circle. */
static void take_over_standard_names(const struct elf_object *shim)
{
#define NAME(name, ...) #name,
    static const char *const NAMES[] = {EACH(STANDARD_ENTRIES, NAME) NEW_OPERATORS(NAME)
                                            DELETE_OPERATORS(NAME) "reallocarray"};
    struct rebinding table[COUNT_OF(NAMES)];
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        struct elf_object owner;
        bool is_next = elf_object_symbol(&next.allocator, NAMES[i]) &&
                       next_find(NAMES[i], &owner) && owner.dynamic == next.allocator.dynamic;
        table[i] =
            (struct rebinding){NAMES[i], is_next ? elf_object_function(shim, NAMES[i]) : NULL};
    }
    rebind_symbols(&next.allocator, table, COUNT_OF(NAMES));
}

void entry_points_connect(void)
{
#define FROM_NEXT(name, ...) entry_points_real.name = next.name;
    EACH(STANDARD_ENTRIES, FROM_NEXT)
    if (run.record.is_attached)
        return;

    struct elf_object shim = {0};
    for (struct elf_object object = {0}; elf_object_next(&object);) {
        if (elf_object_is_shim(object.dynamic))
            shim = object;
        else if (shim.dynamic && entry_points_is_allocator(&object))
            take_over_definitions(&object);
    }
    /* An allocator's calls of itself, or of libc's, are part of a call that has been counted. */
    bool is_behind = false;
    for (struct elf_object object = {0}; elf_object_next(&object);) {
        rebind_imports(&object,
                       is_behind && entry_points_is_allocator(&object) ? to_originals : to_hooks,
                       found_count);
        is_behind |= elf_object_is_shim(object.dynamic);
    }
    take_over_standard_names(&shim);
}

/* The program's calls of an allocator that is linked into it cannot be rebound. */
static bool is_allocator_library(const struct elf_object *object)
{
    return object->name[0] && !elf_object_is_shim(object->dynamic) &&
           entry_points_is_allocator(object);
}

static bool calls_only_itself(const struct elf_object *object)
{
    return object->dynamic != next.libc.dynamic && is_allocator_library(object) &&
           substitute_is_owner(object);
}

void entry_points_substitute(void)
{
    found_count = 0;
    bulk_frees_real = (struct bulk_frees){0};
    for (struct elf_object object = {0}; elf_object_next(&object);) {
        if (is_allocator_library(&object))
            find_definitions(&object);
    }
    for (size_t i = 0; i < found_count; i++)
        substitute_add(to_originals[i].target, to_hooks[i].target);
    /* Lazy binding would otherwise lead an allocator's calls of itself to the hooks. */
    for (struct elf_object object = {0}; elf_object_next(&object);) {
        if (elf_object_find_segments(&object) && calls_only_itself(&object))
            rebind_imports(&object, to_originals, found_count);
    }
    substitute_apply(calls_only_itself);
}
