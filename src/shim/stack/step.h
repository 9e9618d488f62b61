/* One step from a frame to its caller in full generality: any register, DWARF expressions, signal
 * frames. The walker needs it only where a compact rule will not do. */
#pragma once

#include "shim/stack/cfi.h"
#include "shim/stack/stack_view.h"

enum step_result { STEP_DONE, STEP_FAILED, STEP_NEEDS_REGISTER /* one that is not `known` */ };

enum step_result step_by_cfi(const struct cfi_frame *frame, struct stack_view *view,
                             const struct machine_state *callee, struct machine_state *caller);

/* Through a signal frame that has no unwind rules. */
enum step_result step_by_signal_context(struct stack_view *view, const struct machine_state *callee,
                                        struct machine_state *caller);
