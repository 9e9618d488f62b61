#include "shim/loader/linked_code.h"

const struct plan *linked_code_plans[LINKED_CODE_OBJECTS];
uint32_t linked_code_count;
const char *linked_code_family;

const struct plan_allocator *linked_code_search(uintptr_t address)
{
    for (size_t i = 0; i < LINKED_CODE_OBJECTS; i++) {
        const struct plan *plan = __atomic_load_n(&linked_code_plans[i], __ATOMIC_ACQUIRE);
        for (uint32_t low = 0, high = plan ? plan->span_count : 0; low < high;) {
            const uint32_t middle = (low + high) / 2;
            const struct plan_span *found = &plan->spans[middle];
            if (address < found->span.start)
                high = middle;
            else if (address >= found->span.end)
                low = middle + 1;
            else
                return &plan->allocators[found->allocator % PLAN_MOST_ALLOCATORS];
        }
    }
    return NULL;
}
