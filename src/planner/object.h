/* A program or a library as the planner needs it: its symbols, its functions, and their direct
 * calls of one another. Addresses are the file's. */
#pragma once

#include "symbol/elf/elf_file.h"
#include "util/vector.h"

struct object_symbol {
    const char *name;
    uint64_t address;
    bool is_function;
    /* clang's LTO has seen all its callers, so it may have dropped arguments and kept the name. */
    bool may_be_rewritten;
};

struct function {
    uint64_t start, end; /* `end` is where the next one starts */
    const char *name;    /* one of them, or "" */
    uint32_t allocator;  /* 1 + the index of the one that it is part of, or 0 */
};

struct object {
    struct elf_file file, debug;
    bool has_all_symbols;                 /* and not only the exported ones */
    VECTOR(struct object_symbol) symbols; /* by name */
    VECTOR(struct function) functions;    /* by address, without the PLT */
    VECTOR(struct object_section) sections;
};

bool object_open(struct object *object, const char *path);

/* The function or variable `prefix` + `name`. NULL if there is none, or more than one. */
const struct object_symbol *object_symbol(const struct object *object, const char *prefix,
                                          const char *name);

/* The function that holds `address`, or NULL. */
struct function *object_function_at(const struct object *object, uint64_t address);

const uint8_t *object_code(const struct object *object, const struct function *function);

/* A direct call or jump with a 32-bit distance. They are found by their bytes, with no decoder, so
 * one whose target is no function's start may be part of some other instruction. */
struct branch {
    size_t offset; /* in the function, of the next byte to look at */
    uint64_t target;
    bool is_call;
};

/* Finds the next one. Begin with a zeroed `branch`. */
bool object_next_branch(const struct object *object, const struct function *function,
                        struct branch *branch);

/* The function that starts at the branch's target, or NULL. */
struct function *object_callee(const struct object *object, const struct branch *branch);
