/* An x86-64 core file as a target: the kernel's, or gdb's. Nothing in it is trusted. */
#pragma once

#include "target/target.h"

/* A thread's `registers` are in DWARF's order, which ends with the instruction pointer. */
enum { TARGET_SP = 7, TARGET_PC = 16, TARGET_REGISTERS };

struct core_part {
    struct span span;
    const uint8_t *bytes;
};

typedef SCRATCH_ARRAY(struct core_part) core_parts;

/* NULL unless one of the sorted parts has all of those bytes. */
const void *core_parts_view(const core_parts *parts, uintptr_t address, size_t size);

struct core {
    struct target target;
    core_parts dumped, supplied;
    int pid;
    char command[16];
    uint64_t cut_bytes; /* of memory, which would lie past the end of the file */
};

/* Returns NULL, or why it cannot be read. The bytes must outlast the core. */
const char *core_open(struct core *core, struct scratch *scratch, const void *bytes, size_t size);

/* A core lacks the pages of files that were not written to. This gives it the file of the mappings
 * with that `path`. The bytes must outlast the core. */
void core_supply(struct core *core, const char *path, const void *bytes, size_t size);

/* Places in the kernel's user_regs_struct, and how many it has. */
enum { KERNEL_RESULT = 10, KERNEL_CALL_NUMBER = 15, KERNEL_REGISTERS = 27 };

void core_set_registers(struct target_thread *thread, const uint64_t kernel[KERNEL_REGISTERS]);
