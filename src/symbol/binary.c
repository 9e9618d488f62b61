#include "symbol/binary.h"

#include "symbol/demangle.h"
#include "symbol/elf/compressed.h"
#include "symbol/folding.h"
#include "util/input.h"
#include "util/intern.h"
#include "util/text.h"

/* The same facts always give the same pointer. */
static const struct name_gap *gap_of(struct binary *binary, enum name_gap_cause cause,
                                     const char *detail)
{
    struct name_gap gap;
    memset(&gap, 0, sizeof(gap)); /* Keys are compared with their padding. */
    gap.cause = cause;
    gap.module = binary->module.path;
    gap.build_id = binary->file.build_id ?: binary->module.build_id;
    gap.detail = detail;
    gap.has_symbols = binary->mini_debug_file.elf || elf_file_section(&binary->file, ".symtab") ||
                      elf_file_section(&binary->debug_file, ".symtab");
    uint32_t index = keyset_add(&binary->gaps, &gap, sizeof(gap));
    return binary->gaps.keys.items[index].bytes;
}

static struct elf_file *file_with_dwarf(struct binary *binary)
{
    return elf_file_has_debug_info(&binary->file) ? &binary->file : &binary->debug_file;
}

static bool is_too_large(const struct search *search, const struct elf_file *file)
{
    enum { USUAL_COMPRESSION = 3 };
    GElf_Shdr header;
    return search->most_debug_bytes &&
           gelf_getshdr(elf_file_section(file, ".debug_info"), &header) &&
           header.sh_size * (header.sh_flags & SHF_COMPRESSED ? USUAL_COMPRESSION : 1) >
               search->most_debug_bytes;
}

/* Returns the gap that any code without a line then has. */
static const struct name_gap *open_dwarf(struct binary *binary)
{
    static const char damaged[] = "a compressed section is damaged";
    struct elf_file *file = file_with_dwarf(binary);
    if (!elf_file_has_debug_info(file) || is_too_large(binary->search, file))
        return gap_of(binary, GAP_NO_DEBUG_INFO, NULL);
    if (!compressed_unpack_sections(file))
        return gap_of(binary, GAP_UNREADABLE, damaged);
    /* Left to itself, libdw would take any file at the supplement's path. */
    struct supplement wanted = supplement_needed_by(file);
    const char *other = NULL;
    if (wanted.path && !search_supplement(binary->search, &binary->module, file, wanted,
                                          &binary->supplement, &other))
        return gap_of(binary, other ? GAP_WRONG_SUPPLEMENT : GAP_NO_SUPPLEMENT,
                      other ?: wanted.path);
    if (wanted.path && !compressed_unpack_sections(&binary->supplement))
        return gap_of(binary, GAP_UNREADABLE, damaged);
    struct error *error = debug_info_open(file, &binary->supplement, &binary->debug_info);
    const char *reason = error ? intern(error_message(error)) : NULL;
    error_free(error);
    return gap_of(binary, reason ? GAP_UNREADABLE : GAP_NOT_COVERED, reason);
}

/* False for the kernel's and anonymous mappings. */
static bool is_file(const char *path)
{
    return path && *path != '[' && !text_starts_with(path, "linux-vdso") &&
           !text_starts_with(path, "//anon") && !text_starts_with(path, "/anon_hugepage");
}

struct error *binary_open(struct binary *binary, struct search *search, const struct module *module,
                          bool wants_dwarf)
{
    *binary = (struct binary){.module = *module, .search = search};
    if (!is_file(module->path))
        return NULL;
    struct error *problem = search_binary(search, module, &binary->file);
    if (!elf_file_has_debug_info(&binary->file) &&
        !search_debug_file(search, module, &binary->file, &binary->debug_file))
        compressed_open_symbols(&binary->file, &binary->mini_debug_file);
    if (wants_dwarf && (binary->file.elf || binary->debug_file.elf))
        binary->gap = open_dwarf(binary);

    struct elf_file *files[] = {&binary->file, &binary->debug_file, &binary->mini_debug_file,
                                &binary->supplement};
    binary->symbols = binary->variables[0] = binary->variables[1] = (struct symbol_table){
        STT_FUNC, .files = {files[0]->elf, files[1]->elf, files[2]->elf, files[3]->elf}};
    binary->variables[0].type = STT_OBJECT;
    binary->variables[1].type = STT_TLS;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (files[i]->path)
            input_protect(files[i]->path);
        elf_file_detach(files[i]);
    }
    return problem;
}

void binary_close(struct binary *binary)
{
    debug_info_close(binary->debug_info);
    symbol_table_free(&binary->symbols);
    symbol_table_free(&binary->variables[0]);
    symbol_table_free(&binary->variables[1]);
    dwp_close(&binary->package);
    elf_file_close(&binary->file);
    elf_file_close(&binary->debug_file);
    elf_file_close(&binary->mini_debug_file);
    elf_file_close(&binary->supplement);
    keyset_free(&binary->gaps);
}

bool binary_elf_address(const struct binary *binary, const struct module *module, uint64_t *address)
{
    if (!module->has_bias)
        return elf_file_code_address(&binary->file, *address - module->start + module->offset,
                                     address);
    *address -= module->bias;
    return true;
}

static const struct name_gap *read_package(struct binary *binary, struct split_unit unit,
                                           uint64_t address, struct frame_list *frames)
{
    struct elf_file *package = &binary->package.file;
    if (!binary->has_sought_package &&
        search_package(binary->search, &binary->module, &binary->file, &binary->debug_file, unit.id,
                       package)) {
        input_protect(package->path);
        elf_file_detach(package);
    }
    binary->has_sought_package = true;
    if (!package->elf && !unit.has_copy)
        return gap_of(binary, GAP_NO_SPLIT_UNIT, unit.name);
    if (package->elf && !dwp_has_unit(package, unit.id))
        return gap_of(binary, GAP_WRONG_PACKAGE, package->path);
    if (!dwp_frames(&binary->package, file_with_dwarf(binary), address, frames))
        return gap_of(binary, GAP_NO_PACKAGE_READER, package->elf ? package->path : unit.name);
    return NULL;
}

/* The symbol table knows better than an unmangled DWARF name in two cases: it has the full name of
 * a local C++ function, and the public alias of a libc function. */
static void consider_symbol(struct frame *frame, const char *symbol)
{
    if (!symbol || frame->symbol)
        return;
    if (frame->function && *frame->function != '_' && !demangle_mangled(symbol))
        return;
    const char *name = demangle_any(symbol);
    if (frame->function && strspn(name, "_") > strspn(frame->function, "_"))
        return;
    frame->function = name;
    frame->symbol = demangle_mangled(symbol) ? symbol : NULL;
    /* With lines, inlined copies of the function have no parameters, and must read the same. */
    frame->parameters = frame->line ? NULL : demangle_parameters(symbol);
}

const struct name_gap *binary_frames(struct binary *binary, uint64_t address,
                                     struct frame_list *frames)
{
    size_t first = frames->count;
    const struct name_gap *gap = binary->gap;
    const char *folded = folding_list(&binary->symbols, binary->debug_info, address);
    struct split_unit missing = {0};
    if (binary->debug_info)
        missing = debug_info_frames(binary->debug_info, address, folded, frames);
    if (missing.name) {
        gap = read_package(binary, missing, address, frames);
        folded = folding_list(&binary->symbols, NULL, address);
    }
    if (frames->count == first)
        vector_extend(frames, 1);
    struct frame *outer = &frames->items[frames->count - 1];
    consider_symbol(outer, symbol_table_find(&binary->symbols, address));
    if (!outer->function) {
        frames->count = first;
        return gap;
    }
    if (folded)
        gap = gap_of(binary, GAP_FOLDED, folded);
    else if (outer->file || frames->count - first > 1)
        gap = NULL; /* DWARF covered the address. */
    for (size_t i = first; i < frames->count; i++) {
        frames->items[i].module = binary->module.path;
        frames->items[i].gap = gap;
    }
    return NULL;
}

const char *binary_variable(struct binary *binary, uint64_t address, bool is_thread_local,
                            uint64_t *size)
{
    const char *symbol = symbol_table_find(&binary->variables[is_thread_local], address);
    const struct range *range = symbol_table_range(&binary->variables[is_thread_local], address);
    *size = range ? range->end - range->start : 0;
    /* gcc adds a number to a function's static variable, as in "cache.0". */
    return symbol ? demangle_mangled(symbol) ?: intern_bytes(symbol, strcspn(symbol + 1, ".") + 1)
                  : NULL;
}
