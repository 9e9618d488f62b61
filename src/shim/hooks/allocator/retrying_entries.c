#include "shim/hooks/allocator/retrying_entries.h"

#include "shim/base/os.h"
#include "shim/base/pool.h"
#include "shim/hooks/allocator/entry_points.h"
#include "shim/recording/shortage.h"

#include <errno.h>

static struct entry_points real;

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations and calls */
#define RETRY(type, name, arguments, bytes, has_failed)                                            \
    static type retry_##name ENTRY_PARAMETERS arguments                                            \
    {                                                                                              \
        type result = real.name arguments;                                                         \
        return (has_failed) && shortage_make_room(bytes) ? real.name arguments : result;           \
    }
#define ALLOCATES(name, arguments, bytes) RETRY(void *, name, arguments, bytes, !result)
#define STORES(name, arguments) RETRY(int, name, arguments, size, result == ENOMEM)
#define RESIZES(name, arguments, bytes, was_freed) RETRY(void *, name, arguments, bytes, !(was_freed))
#define NOTHING(...)
#define WRAP(name, ...) __atomic_store_n(&entry_points_real.name, retry_##name, __ATOMIC_RELEASE);
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

STANDARD_ENTRIES(ALLOCATES, STORES, RESIZES, NOTHING, NOTHING)

static void wrap_if_limited(void)
{
    if (os_memory_limit() != UINT64_MAX) {
        STANDARD_ENTRIES(WRAP, WRAP, WRAP, NOTHING, NOTHING)
    }
}

void retrying_entries_connect(void)
{
    real = entry_points_real;
    pool_growth_watcher = wrap_if_limited;
}
