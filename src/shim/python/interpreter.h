/* The CPython that is in the process: its module, its layout, and the few of its functions that the
 * shim calls. Only the two that free need the GIL. */
#pragma once

#include "shim/loader/modules.h"
#include "shim/python/layout.h"

#include <stddef.h>

/* PyMemAllocatorEx. */
struct python_allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block);
};

extern struct interpreter {
    uint32_t module;     /* 0 if there is none. The rest is valid while that is loaded. */
    bool has_own_module; /* and is not linked into a program of another name */
    const struct layout *layout;
    uintptr_t code_type, text_type, bytes_type, integer_type;
    uintptr_t float_type, tuple_type, list_type, dict_type;
    uintptr_t runtime, runtime_size;          /* of _PyRuntime */
    uintptr_t evaluator_start, evaluator_end; /* of _PyEval_EvalFrameDefault */
    /* The functions. */
    void *(*this_thread)(void);
    void *(*running_thread)(void); /* before 3.12, whichever thread has the GIL */
    void *(*first_thread)(void *state);
    void *(*main_state)(void); /* NULL until Python has chosen its allocators */
    int (*is_finalizing)(void);
    void (*free_object)(void *block), (*free_memory)(void *block);
    void (*get_allocator)(int domain, struct python_allocator *allocator);
    void (*set_allocator)(int domain, const struct python_allocator *allocator);
} interpreter __attribute__((visibility("hidden")));

static inline bool interpreter_is_loaded(void)
{
    uint32_t id = __atomic_load_n(&interpreter.module, __ATOMIC_ACQUIRE);
    return __atomic_load_n(&modules_loaded[id], __ATOMIC_RELAXED);
}

/* Makes a module that `is_python` the interpreter, if it is a supported CPython, and otherwise
 * warns once. Only one thread at a time may call it, and only while no interpreter is loaded. */
bool interpreter_adopt(uint32_t module);

/* Whether the module's file is named like "python3.12". The id may be 0. */
bool interpreter_is_program_name(uint32_t module);

bool interpreter_has_code_at(uintptr_t address);
