/* Finds the line that a stack is charged to: the innermost that experiments may select. The tool
 * looks up each address when it is first met. Everything here is safe in a signal handler. */
#pragma once

#include "causal/region.h"
#include "shim/stack/frame.h"

/* The outermost frames of a stack, root first. */
struct stack_part {
    const struct unwind_frame *frames;
    unsigned count;
};

/* What lies outside the innermost signal frame. */
struct stack_part lines_interrupted(const struct unwind_stack *stack);

bool lines_is_own_frame(const struct unwind_frame *frame);

/* The line, or none if the tool has yet to look it up. With `counts`, the tool counts a sample. */
causal_line lines_find(struct stack_part part, bool counts);

/* Has the tool count a sample for a line that is already known. */
void lines_count(causal_line line);
