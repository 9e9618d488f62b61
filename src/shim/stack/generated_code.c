#include "shim/stack/generated_code.h"

#include "shim/base/lock.h"
#include "shim/base/ranges.h"
#include "shim/stack/cfi.h"

/* A range is a function, and its value the address of its FDE. */
POOL_DEFINE(nodes, struct range, 10, 1U << 22);
static struct ranges functions = {.pool = &nodes};

/* Code that was never deregistered may have been overwritten. */
static void forget(const struct cfi_function *function, bool whatever_is_there)
{
    struct range *range;
    while ((range = ranges_first_above(&functions, function->start)) &&
           range->start < function->end &&
           (whatever_is_there || range->value == (uintptr_t)function->fde))
        ranges_remove(&functions, range);
}

static void update(const uint8_t *frames, bool is_added)
{
    if (!frames || !lock_acquire(&lock_tables))
        return;
    struct cfi_function function;
    for (const uint8_t *at = frames; cfi_next_function(NULL, &at, &function);) {
        forget(&function, is_added);
        if (is_added && ranges_reserve(&functions))
            ranges_add(
                &functions,
                &(struct range){function.start, function.end, (uintptr_t)function.fde, 0, {0}});
        lock_show_progress(&lock_tables);
        if (function.fde == frames) /* a lone FDE need not have a terminator behind it */
            break;
    }
    lock_release(&lock_tables);
}

void generated_code_add(const uint8_t *frames)
{
    update(frames, true);
}

void generated_code_remove(const uint8_t *frames)
{
    update(frames, false);
}

const uint8_t *generated_code_find(uintptr_t address)
{
    if (!pool_count(&nodes) || !lock_acquire(&lock_tables))
        return NULL;
    const struct range *range = ranges_first_above(&functions, address);
    const uint8_t *fde = range && range->start <= address ? (const uint8_t *)range->value : NULL;
    lock_release(&lock_tables);
    return fde;
}

void generated_code_repair(void)
{
    ranges_repair(&functions);
}
