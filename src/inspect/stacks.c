#include "inspect/stacks.h"

enum { MOST_FRAMES = 512, MOST_ATTEMPTS = 1 << 14, LARGEST_FRAME = 64 << 10, FRAME_POINTER = 6 };

static bool find_caller(struct heap_view *view, struct locals_frame *frame,
                        struct locals_frame *caller)
{
    struct program_module *module = program_module_at(view->program, frame->pc);
    return module && locals_unwind(view->peek, program_unwinding(module),
                                   module->loaded->record.bias, frame, caller);
}

/* Whether it came to the thread's first frame, whose rules say that there is no return address. */
static bool unwind(struct heap_view *view, struct locals_frame frame, struct stack_frames *frames)
{
    for (int depth = 0; depth < MOST_FRAMES; depth++) {
        struct locals_frame caller = {0};
        const bool goes_on = find_caller(view, &frame, &caller);
        if (frame.end)
            vector_push(frames, frame);
        if (!goes_on)
            return frame.end && !(caller.known >> TARGET_PC & 1);
        frame = caller;
    }
    return false;
}

/* The frame that the word at `slot` returns to, if it can be a return address. */
static bool frame_above(struct heap_view *view, uintptr_t slot, struct locals_frame *frame)
{
    const uintptr_t word = peek_word(view->peek, slot);
    const struct target_mapping *mapping =
        program_module_at(view->program, word) ? target_mapping_at(view->scan->target, word) : NULL;
    if (!mapping || !mapping->is_executable)
        return false;
    *frame = (struct locals_frame){word - 1, {[TARGET_SP] = slot + 8}, .known = 1U << TARGET_SP};
    return true;
}

/* The lowest return address from which the rules lead all the way up. Old ones seldom do, since
 * later calls have overwritten part of their chain. */
static bool find_whole_chain(struct heap_view *view, struct span stack, struct locals_frame *frame)
{
    struct stack_frames trial = {0};
    bool is_found = false;
    int attempts = 0;
    for (struct window_piece piece; !is_found && window_next(&view->scan->window, &stack, &piece);)
        for (size_t i = 0; i < piece.count && !is_found && attempts < MOST_ATTEMPTS; i++)
            if (piece.words[i] && frame_above(view, piece.address + 8 * i, frame)) {
                attempts++;
                trial.count = 0;
                is_found = unwind(view, *frame, &trial);
            }
    vector_free(&trial);
    return is_found;
}

/* For a thread whose registers are not known. A frame that is found by its frame pointer cannot
 * begin a chain, but it ends where its caller's begins, and that gives the pointer. */
static void recover(struct heap_view *view, struct span stack, struct stack_frames *frames)
{
    struct locals_frame lowest, callee, caller;
    if (!find_whole_chain(view, stack, &lowest))
        return;
    for (uintptr_t slot = lowest.registers[TARGET_SP] - 16;
         slot >= stack.start && lowest.registers[TARGET_SP] - slot < LARGEST_FRAME; slot -= 8) {
        if (!frame_above(view, slot, &callee))
            continue;
        callee.registers[FRAME_POINTER] = lowest.registers[TARGET_SP] - 16;
        callee.known |= 1U << FRAME_POINTER;
        if (find_caller(view, &callee, &caller) && callee.end == lowest.registers[TARGET_SP])
            lowest = callee;
    }
    unwind(view, lowest, frames);
}

static int highest_first(const void *left, const void *right)
{
    return COMPARE(((const struct locals_frame *)right)->end,
                   ((const struct locals_frame *)left)->end);
}

void stacks_unwind(struct heap_view *view, struct stack_frames *frames)
{
    const struct scan *scan = view->scan;
    for (size_t i = 0; i < scan->target->threads.count; i++) {
        struct locals_frame frame = {0};
        memcpy(frame.registers, scan->target->threads.items[i].captured.registers,
               sizeof(frame.registers));
        frame.pc = frame.registers[TARGET_PC];
        for (int number = 0; number < TARGET_REGISTERS; number++)
            frame.known |= (uint32_t)(frame.registers[number] != 0) << number;
        unwind(view, frame, frames);
    }
    const size_t known = frames->count;
    for (size_t i = 0; i < scan->roots.areas.count; i++) {
        struct span rest = scan->roots.areas.items[i].span;
        if (scan->roots.areas.items[i].kind != SCAN_STACK)
            continue;
        for (size_t at = 0; at < known; at++)
            if (span_holds(rest, frames->items[at].end))
                rest.start = frames->items[at].end & -8UL;
        recover(view, rest, frames);
    }
    vector_sort(frames, highest_first);
}
