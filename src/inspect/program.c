#include "inspect/program.h"

#include "common/system_library.h"
#include "types/dwarf_types.h"
#include "util/intern.h"
#include "util/progress.h"
#include "util/text.h"
#include "util/text_list.h"

enum { MOST_SEGMENTS = 32, MOST_THREAD_LOCALS = 64 << 20 };

/* The executable's variables lie just below a thread's descriptor, and the libraries' below those.
 */
static void add_thread_locals(struct program *program, struct target *target,
                              const struct target_module *module)
{
    Elf64_Ehdr header = {0};
    Elf64_Phdr segment;
    target_read(target, module->span.start, &header, sizeof(header));
    for (size_t i = 0; i < header.e_phnum && i < MOST_SEGMENTS; i++) {
        if (!target_read(target, module->span.start + header.e_phoff + i * sizeof(segment),
                         &segment, sizeof(segment)) ||
            segment.p_type != PT_TLS || (segment.p_memsz | segment.p_align) > MOST_THREAD_LOCALS)
            continue;
        const uint64_t alignment = segment.p_align ?: 1;
        const uint64_t size = segment.p_memsz + (-(segment.p_memsz + segment.p_vaddr) % alignment);
        if (program->thread_local_size < MOST_THREAD_LOCALS)
            program->thread_local_size += size + alignment;
        if (module->record.is_main)
            program->threads.variables = program->threads.programs = (struct span){-size, 0};
    }
}

static uintptr_t address_of_variable(struct program_module *module, const char *name)
{
    const uint64_t address = symbol_table_address_once(&module->binary.variables[0], name);
    return address ? address + module->loaded->record.bias : 0;
}

/* Py_Version came with 3.11. Before that, the file's name has to tell. */
static void look_for_python(struct program *program, struct target *target,
                            struct program_module *module)
{
    enum { OLD_POOL = 4 << 10, POOL = 16 << 10, FIRST_WITH_POOL = 10 };
    const uintptr_t integer_type = address_of_variable(module, "PyLong_Type");
    const char *name = strstr(target_module_name(module->loaded), "python3.");
    uint64_t version = 0;
    if (!integer_type || program->python.integer_type)
        return;
    target_read(target, address_of_variable(module, "Py_Version"), &version, sizeof(version));
    const uint8_t minor = version ? version >> 16
                          : name  ? strtoul(name + strlen("python3."), NULL, 10)
                                  : FIRST_WITH_POOL;
    program->python = (struct python_layout){
        integer_type, minor < FIRST_WITH_POOL ? OLD_POOL : POOL, .minor = minor};
}

static void open_module(struct program *program, struct subject *subject,
                        struct program_module *module)
{
    const struct target_module *loaded = module->loaded;
    const struct record_module *record = &loaded->record;
    const struct module identity = {
        subject_path_of(subject, loaded->path, loaded->span.start, record->is_main),
        record->build_id_size ? text_hex(record->build_id, record->build_id_size) : NULL,
        record->text_start,
        record->text_end,
        record->text_offset,
        record->bias,
        .has_bias = true,
        .main = record->is_main};
    module->is_glibc = system_library_of(loaded->path);
    /* Their types would hold nothing of the program's. */
    static const char *const typeless[] = {"libm.so*", "libm-2.*", "libheapsamp*"};
    const bool is_typeless =
        module->is_glibc || TEXT_LIST_MATCHES(typeless, target_module_name(loaded));
    struct error *problem = binary_open(&module->binary, &program->search, &identity,
                                        !is_typeless && !program->skips_types);
    if (problem)
        vector_push(&program->problems, intern(error_message(problem)));
    error_free(problem);
    if (module->binary.file.elf)
        subject_supply(subject, loaded->path, module->binary.file.path);
    add_thread_locals(program, subject->target, loaded);
    look_for_python(program, subject->target, module);
    if (module->is_glibc || program->loaded.count == 1)
        program->streams = program->streams ?: address_of_variable(module, "_IO_list_all");
    if (is_typeless)
        return;
    if (symbol_table_address_once(&module->binary.symbols, "malloc"))
        program->own_malloc = program->own_malloc ?: target_module_name(loaded);
    module->has_types = module->binary.debug_info;
    if (module->has_types)
        dwarf_types_index(&program->types, debug_info_dwarf(module->binary.debug_info),
                          &module->variables);
}

void program_open(struct program *program, struct subject *subject)
{
    if (!program->loaded.count)
        target_modules_find(subject->target, &program->loaded);
    const size_t count = program->loaded.count;
    /* A static program that may be loaded anywhere looks like a library. */
    if (count == 1)
        program->loaded.items->record.is_main = true;
    program->modules = memory_zeroed(count + 1, sizeof(*program->modules));
    for (size_t i = 0; i < count; i++)
        program->modules[i].loaded = &program->loaded.items[i];
    program->threads.vector = sizeof(uintptr_t);
    for (size_t i = 0; i < count && !subject->target->is_gone; i++) {
        progress_step(i, count);
        open_module(program, subject, &program->modules[i]);
    }
}

void program_close(struct program *program)
{
    for (size_t i = 0; program->modules && i < program->loaded.count; i++) {
        if (program->modules[i].unwinding)
            dwarf_cfi_end(program->modules[i].unwinding);
        binary_close(&program->modules[i].binary);
        vector_free(&program->modules[i].variables);
    }
    free(program->modules);
    types_free(&program->types);
    search_free(&program->search);
    vector_free(&program->problems);
}

bool program_may_call(const struct program *program, const char *function)
{
    for (size_t i = 0; i < program->loaded.count; i++) {
        const struct program_module *module = &program->modules[i];
        const struct elf_file *file = &module->binary.file;
        if (module->is_glibc || *module->loaded->path != '/')
            continue;
        struct cursor names = elf_file_bytes(file, ".dynstr");
        /* A static program has only the functions that it calls. */
        if (program->loaded.count == 1)
            names = elf_file_bytes(file, ".strtab");
        if (cursor_done(names) ||
            memmem(names.at, cursor_size(names), function, strlen(function) + 1))
            return true;
    }
    return false;
}

struct program_module *program_module_at(const struct program *program, uintptr_t address)
{
    const size_t index = SPANS_FIRST_ABOVE(&program->loaded, address);
    return index < program->loaded.count && program->loaded.items[index].span.start <= address
               ? &program->modules[index]
               : NULL;
}

Dwarf_CFI *program_unwinding(struct program_module *module)
{
    if (!module->unwinding && module->binary.file.elf)
        module->unwinding = dwarf_getcfi_elf(module->binary.file.elf);
    return module->unwinding;
}
