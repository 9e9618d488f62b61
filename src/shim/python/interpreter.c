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

static bool find_symbols(const struct elf_object *object, struct interpreter *found)
{
    const Elf64_Sym *evaluator = elf_object_symbol(object, "_PyEval_EvalFrameDefault");
    if (!evaluator)
        return false;
    found->evaluator_start = object->bias + evaluator->st_value;
    found->evaluator_end = found->evaluator_start + evaluator->st_size;
    found->runtime = (uintptr_t)elf_object_function(object, "_PyRuntime");
    found->runtime_size = elf_object_symbol(object, "_PyRuntime")->st_size;
    found->code_type = (uintptr_t)elf_object_function(object, "PyCode_Type");
    found->text_type = (uintptr_t)elf_object_function(object, "PyUnicode_Type");
    found->bytes_type = (uintptr_t)elf_object_function(object, "PyBytes_Type");
    found->integer_type = (uintptr_t)elf_object_function(object, "PyLong_Type");
    found->this_thread = elf_object_function(object, "PyGILState_GetThisThreadState");
    found->main_state = elf_object_function(object, "PyInterpreterState_Main");
    found->is_finalizing = elf_object_function(object, "Py_IsFinalizing")
                               ?: elf_object_function(object, "_Py_IsFinalizing");
    found->get_allocator = elf_object_function(object, "PyMem_GetAllocator");
    found->set_allocator = elf_object_function(object, "PyMem_SetAllocator");
    return found->code_type && found->text_type && found->bytes_type && found->this_thread &&
           found->main_state && found->is_finalizing && found->get_allocator &&
           found->set_allocator;
}

/* A program that is linked with libpython may have its own copy of a variable, and then that is the
 * one in use. */
static void follow_copies(const struct elf_object *object, const char *name, void **slot,
                          void *context)
{
    struct interpreter *found = context;
    uintptr_t *address = strcmp(name, "PyCode_Type") == 0      ? &found->code_type
                         : strcmp(name, "PyUnicode_Type") == 0 ? &found->text_type
                         : strcmp(name, "PyBytes_Type") == 0   ? &found->bytes_type
                         : strcmp(name, "PyLong_Type") == 0    ? &found->integer_type
                         : strcmp(name, "_PyRuntime") == 0     ? &found->runtime
                                                               : NULL;
    (void)object;
    if (address)
        *address = (uintptr_t)*slot;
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
