/* The unwind tables that a JIT compiler has registered for its code. Each function takes the table
 * lock itself, but for the last. */
#pragma once

#include <stdint.h>

/* `frames` is the argument of __register_frame: an .eh_frame section, or one FDE. */
void generated_code_add(const uint8_t *frames);
void generated_code_remove(const uint8_t *frames);

/* The FDE that covers `address`, or NULL. */
const uint8_t *generated_code_find(uintptr_t address);

/* After a fork interrupted a change. */
void generated_code_repair(void);
