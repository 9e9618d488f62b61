#include "shim/python/interpreter.h"

#include "common/proc_text.h"
#include "shim/base/log.h"
#include "shim/loader/elf_object.h"

#include <string.h>

struct interpreter interpreter;

static void refuse(const char *version, const char *reason)
{
    char number[16];
    size_t length = 0;
    for (; version[length] > ' ' && length + 1 < sizeof number; length++)
        number[length] = version[length];
    number[length] = '\0';
    log_warning("Python %s %s, so stacks have native frames only and small objects are not seen",
                number, reason);
}

/* `version` is like "3.13.0b2 (main, ...". Layouts are settled only from a release candidate on. */
static const struct layout *find_layout(const struct elf_object *object, const char *version)
{
    const char *cursor = version;
    uint64_t numbers[3];
    for (int i = 0; i < 3; i++) {
        numbers[i] = proc_text_number(&cursor, 10);
        cursor += *cursor == '.';
    }
    const char *runtime = elf_object_function(object, "_PyRuntime");
    if (numbers[0] != 3 || *cursor == 'a' || *cursor == 'b' || !runtime)
        return NULL;
    return layout_find((unsigned)numbers[1], elf_object_symbol(object, "_Py_DecRefShared"),
                       runtime);
}

#define SYMBOL(member, ...)                                                                        \
    {                                                                                              \
        offsetof(struct interpreter, member),                                                      \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

/* Where a symbol has been renamed, the newer name is first. */
static const struct symbol {
    size_t member;
    const char *names[2];
} SYMBOLS[] = {
    SYMBOL(runtime, "_PyRuntime"),
    SYMBOL(code_type, "PyCode_Type"),
    SYMBOL(text_type, "PyUnicode_Type"),
    SYMBOL(bytes_type, "PyBytes_Type"),
    SYMBOL(integer_type, "PyLong_Type"),
    SYMBOL(float_type, "PyFloat_Type"),
    SYMBOL(tuple_type, "PyTuple_Type"),
    SYMBOL(list_type, "PyList_Type"),
    SYMBOL(dict_type, "PyDict_Type"),
    SYMBOL(this_thread, "PyGILState_GetThisThreadState"),
    SYMBOL(running_thread, "PyThreadState_GetUnchecked", "_PyThreadState_UncheckedGet"),
    SYMBOL(first_thread, "PyInterpreterState_ThreadHead"),
    SYMBOL(main_state, "PyInterpreterState_Main"),
    SYMBOL(is_finalizing, "Py_IsFinalizing", "_Py_IsFinalizing"),
    SYMBOL(free_object, "PyObject_Free"),
    SYMBOL(free_memory, "PyMem_Free"),
    SYMBOL(get_allocator, "PyMem_GetAllocator"),
    SYMBOL(set_allocator, "PyMem_SetAllocator"),
};
static const struct symbol *const SYMBOLS_END = SYMBOLS + sizeof SYMBOLS / sizeof *SYMBOLS;

static bool find_symbols(const struct elf_object *object, struct interpreter *found)
{
    const Elf64_Sym *evaluator = elf_object_symbol(object, "_PyEval_EvalFrameDefault");
    if (!evaluator)
        return false;
    found->evaluator_start = object->bias + evaluator->st_value;
    found->evaluator_end = found->evaluator_start + evaluator->st_size;
    found->runtime_size = elf_object_symbol(object, "_PyRuntime")->st_size;
    for (const struct symbol *symbol = SYMBOLS; symbol < SYMBOLS_END; symbol++) {
        void *address = elf_object_function(object, symbol->names[0]);
        if (!address && symbol->names[1])
            address = elf_object_function(object, symbol->names[1]);
        if (!address)
            return false;
        memcpy((char *)found + symbol->member, &address, sizeof address);
    }
    return true;
}

/* A program that is linked with libpython may have its own copy of a variable, and then that is the
 * one in use. */
static void follow_copies(const struct elf_object *object, const char *name, void **slot,
                          void *found)
{
    (void)object;
    for (const struct symbol *symbol = SYMBOLS; symbol < SYMBOLS_END; symbol++)
        if (symbol->member < offsetof(struct interpreter, this_thread) &&
            strcmp(name, symbol->names[0]) == 0)
            memcpy((char *)found + symbol->member, slot, sizeof *slot);
}

bool interpreter_is_program_name(uint32_t module)
{
    const char *name = module ? strrchr(modules_at(module)->path, '/') : NULL;
    return name && strncmp(name, "/python", strlen("/python")) == 0;
}

bool interpreter_adopt(uint32_t module)
{
    static uint32_t refused;
    if (module == refused)
        return false;
    refused = module;
    struct elf_object object;
    elf_object_open(&object, modules_at(module)->record.bias, "", modules_at(module)->dynamic);
    const char *(*get_version)(void) = elf_object_function(&object, MODULES_PYTHON_SYMBOL);
    struct interpreter found = {.layout = find_layout(&object, get_version())};
    if (elf_object_symbol(&object, "_Py_NegativeRefcount")) {
        refuse(get_version(), "is a debug build");
        return false;
    }
    /* --with-trace-refs gave every object a longer header, until 3.13. */
    if (!found.layout || elf_object_symbol(&object, "PyModule_Create2TraceRefs") ||
        !find_symbols(&object, &found)) {
        refuse(get_version(), "is not a build that this heapsamp knows (3.9 to 3.15)");
        return false;
    }
    elf_object_imports(&object, follow_copies, &found);
    found.has_own_module =
        interpreter_is_program_name(module) || strstr(modules_at(module)->path, "/libpython");
    refused = 0;
    interpreter = found;
    __atomic_store_n(&interpreter.module, module, __ATOMIC_RELEASE);
    return true;
}

bool interpreter_has_code_at(uintptr_t address)
{
    const struct record_module *module = &modules_at(interpreter.module)->record;
    return address >= module->text_start && address < module->text_end;
}
