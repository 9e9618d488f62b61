#include "shim/hooks/allocator/tracked_entries.h"

#include "shim/hooks/allocator/entry_points.h"
#include "shim/hooks/allocator/operator_routes.h"
#include "shim/loader/archive.h"
#include "shim/loader/next.h"
#include "shim/recording/shortage.h"
#include "shim/recording/tracked_block.h"

#include <errno.h>

static struct entry_points real;
static struct operator_table real_operators;

#define EACH_ENTRY(ROW)                                                                            \
    STANDARD_ENTRIES(ROW, ROW, ROW, ROW, ROW) PRIVATE_ENTRIES(ROW, ROW, ROW, ROW, ROW)
#define DECLARE_SIZER(name, ...) struct sizer name;
static struct {
    EACH_ENTRY(DECLARE_SIZER)
    struct sizer operators; /* Only those of malloc's own library come this way. */
} sizers;

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations and calls */
#define ALLOCATES(name, arguments, bytes)                                                          \
    static void *track_##name ENTRY_PARAMETERS arguments                                           \
    {                                                                                              \
        void *result = real.name arguments;                                                        \
        if (!result && shortage_make_room(bytes))                                                  \
            result = real.name arguments;                                                          \
        return tracked_block_add(&sizers.name, result, bytes, 0);                                  \
    }

#define STORES(name, arguments)                                                                    \
    static int track_##name ENTRY_PARAMETERS arguments                                             \
    {                                                                                              \
        int error = real.name arguments;                                                           \
        if (error == ENOMEM && shortage_make_room(size))                                           \
            error = real.name arguments;                                                           \
        tracked_block_add(&sizers.name, error ? NULL : *out, size, 0);                             \
        return error;                                                                              \
    }

#define RESIZES(name, arguments, bytes, was_freed)                                                 \
    static void *track_##name ENTRY_PARAMETERS arguments                                           \
    {                                                                                              \
        struct resize resize = tracking_begin_resize(&sizers.name, block);                         \
        void *result = real.name arguments;                                                        \
        if (!(was_freed) && shortage_make_room(bytes))                                             \
            result = real.name arguments;                                                          \
        tracked_block_add(&sizers.name, result, bytes,                                             \
                          block ? resize.old_size ?: TRACKING_KEEP_ALL : 0);                       \
        tracking_end_resize(resize, block, was_freed);                                             \
        return result;                                                                             \
    }

#define FREES(name, arguments)                                                                     \
    static void track_##name ENTRY_PARAMETERS arguments                                            \
    {                                                                                              \
        tracked_block_free(&sizers.name, block);                                                   \
        real.name arguments;                                                                       \
    }

#define REPORTS(name, arguments, type, old, made, bytes)                                           \
    static type track_##name ENTRY_PARAMETERS arguments                                            \
    {                                                                                              \
        void *old_block = old;                                                                     \
        struct resize resize = tracking_begin_resize(&sizers.name, old_block);                     \
        type result = real.name arguments;                                                         \
        void *new_block = made;                                                                    \
        tracked_block_add(&sizers.name, new_block, new_block ? bytes : 0, TRACKING_KEEP_ALL);      \
        tracking_end_resize(resize, old_block, new_block);                                         \
        return result;                                                                             \
    }

#define NEW(symbol, form)                                                                          \
    static void *track##symbol(size_t size, size_t second, size_t third)                           \
    {                                                                                              \
        void *block = real_operators.of##symbol(size, second, third);                              \
        return tracked_block_add(&sizers.operators, block, size, 0);                               \
    }
/* clang-format on */

#define DELETE(symbol, form)                                                                       \
    static void track##symbol(void *block, size_t second, size_t third)                            \
    {                                                                                              \
        tracked_block_free(&sizers.operators, block);                                              \
        real_operators.of##symbol(block, second, third);                                           \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

STANDARD_ENTRIES(ALLOCATES, STORES, RESIZES, FREES, REPORTS)
PRIVATE_ENTRIES(ALLOCATES, STORES, RESIZES, FREES, REPORTS)
NEW_OPERATORS(NEW)
DELETE_OPERATORS(DELETE)

/* The size function of the library that holds `entry`, under the same prefix as the entry. */
static void *find_size_function(const char *name, const void *entry)
{
    const char *wanted = strncmp(name, "je_", 3) == 0   ? "je_malloc_usable_size"
                         : strncmp(name, "mi_", 3) == 0 ? "mi_usable_size"
                         : strncmp(name, "tc_", 3) == 0 ? "tc_malloc_size"
                                                        : "malloc_usable_size";
    if (archive_is_used())
        return next_find(wanted, NULL);
    for (struct elf_object object = {0}; entry && elf_object_next(&object);) {
        uintptr_t start = 0, end = 0;
        if (elf_object_find_segments(&object))
            elf_object_span(&object, PF_X, &start, &end);
        if ((uintptr_t)entry >= start && (uintptr_t)entry < end)
            return elf_object_function(&object, wanted);
    }
    return NULL;
}

void tracked_entries_connect(void)
{
#define FIND_SIZER(name, ...) sizers.name.found = find_size_function(#name, entry_points_real.name);
    EACH_ENTRY(FIND_SIZER)
    sizers.operators = sizers.malloc;
#define WRAP(name, ...) .name = track_##name,
#define WRAP_OPERATOR(symbol, form) .of##symbol = track##symbol,
    static const struct entry_points WRAPPERS = {EACH_ENTRY(WRAP)};
    static const struct operator_table OPERATOR_WRAPPERS = {NEW_OPERATORS(WRAP_OPERATOR)
                                                                DELETE_OPERATORS(WRAP_OPERATOR)};
    real = entry_points_real;
    entry_points_real = WRAPPERS;
    real_operators = operator_routes_real;
    operator_routes_real = OPERATOR_WRAPPERS;
}
