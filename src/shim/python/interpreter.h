/* The CPython that is in the process: its module, its layout, and the few of its functions that the
 * shim calls. None of those needs the GIL. */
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
    uintptr_t runtime, runtime_size;          /* of _PyRuntime */
    uintptr_t evaluator_start, evaluator_end; /* of _PyEval_EvalFrameDefault */
    void *(*this_thread)(void);
    void *(*main_state)(void); /* NULL until Python has chosen its allocators */
    int (*is_finalizing)(void);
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
