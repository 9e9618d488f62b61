#include "shim/stack/callers.h"

#include "shim/stack/step.h"

enum { MOST_FRAMES = 32 };

void callers_leave(struct machine_state *result, uintptr_t function)
{
    static struct cfi_frame frame;
    static struct machine_state state, caller;
    struct stack_view view = stack_view_open(result->value[MACHINE_SP]);
    uint32_t wanted = modules_find(function);
    bool has_left_shim = false;
    state = *result;
    for (int i = 0; i < MOST_FRAMES; i++) {
        uintptr_t pc = state.value[MACHINE_PC] - 1;
        uint32_t id = modules_find(pc);
        if (!id || (id != wanted && !modules_at(id)->is_shim) ||
            !cfi_read(modules_at(id), cfi_find_fde(modules_at(id), pc), pc, &frame) ||
            frame.is_signal_frame || step_by_cfi(&frame, &view, &state, &caller) != STEP_DONE)
            return;
        for (unsigned number = 0; number < MACHINE_REGISTERS; number++)
            if (caller.known & MACHINE_BIT(number))
                state.value[number] = caller.value[number];
        state.known = caller.known;
        has_left_shim |= id == wanted;
        if (frame.function == function || !has_left_shim)
            *result = state;
        if (frame.function == function)
            return;
    }
}
