/* The subject's modules, with their symbols, types and variables. */
#pragma once

#include "inspect/subject.h"
#include "scan/roots.h"
#include "symbol/binary.h"
#include "types/type.h"

struct program_module {
    const struct target_module *loaded;
    struct binary binary;
    struct variable_list variables;
    bool has_types, is_glibc;
    Dwarf_CFI *unwinding; /* Private. */
};

struct program {
    target_modules loaded;
    struct program_module *modules; /* One for each of those. */
    struct types types;
    struct search search;
    bool skips_types; /* Only symbols are read. */

    struct thread_layout threads;
    size_t thread_local_size; /* Of all modules, at most. */
    struct python_layout python;
    uintptr_t streams;             /* The head of glibc's list of FILEs, or 0. */
    const char *own_malloc;        /* The module that has replaced libc's, or NULL. */
    VECTOR(const char *) problems; /* Binaries that are missing or have changed, in words. */
};

/* Zero the program first, and set up `search`. `loaded` may be given. The target has been
 * refreshed. */
void program_open(struct program *program, struct subject *subject);
void program_close(struct program *program);

/* Whether any module but glibc's own refers to that function of glibc's, or cannot be asked. */
bool program_may_call(const struct program *program, const char *function);

/* NULL if there is none. */
struct program_module *program_module_at(const struct program *program, uintptr_t address);

/* NULL if it has no rules for unwinding. */
Dwarf_CFI *program_unwinding(struct program_module *module);
