#include "symbol/symbolizer.h"

#include <sys/stat.h>

#include "symbol/debug_info.h"
#include "symbol/demangle.h"
#include "symbol/search.h"
#include "symbol/symbol_table.h"
#include "util/text.h"

/* A profile from another machine may lack dozens of libraries. */
enum { MOST_WARNINGS = 6 };

struct binary {
    const char *path; /* As the profile has it. */
    struct elf_file file, debug_file;
    struct symbol_table symbols;
    struct debug_info *debug_info;
    struct map
        answer_of_address; /* The first of its `frames` in the high half, their count plus 1. */
    struct frame_list frames;
};

/* Where a function was first seen, so that its declaration can be read if it is asked for. */
struct occurrence {
    struct module module;
    uint64_t address;
    uint32_t level, frame_count;
    bool classified;
    enum signature signature;
};

struct symbolizer {
    struct search search;
    struct keyset identities;
    VECTOR(struct binary *) binaries; /* One for each identity. */
    size_t warnings;
    VECTOR(struct occurrence) occurrences;
    struct map occurrence_of_function; /* Plus 1. */
};

struct symbolizer *symbolizer_new(const char *const *folders, size_t folder_count)
{
    struct symbolizer *symbolizer = memory_zeroed(1, sizeof(*symbolizer));
    vector_append(&symbolizer->search.folders, folders, folder_count);
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    for (size_t i = 0; i < symbolizer->binaries.count; i++) {
        struct binary *binary = symbolizer->binaries.items[i];
        debug_info_close(binary->debug_info);
        symbol_table_free(&binary->symbols);
        elf_file_close(&binary->file);
        elf_file_close(&binary->debug_file);
        map_free(&binary->answer_of_address);
        vector_free(&binary->frames);
        free(binary);
    }
    vector_free(&symbolizer->binaries);
    vector_free(&symbolizer->occurrences);
    map_free(&symbolizer->occurrence_of_function);
    keyset_free(&symbolizer->identities);
    search_free(&symbolizer->search);
    free(symbolizer);
}

static void warn(struct symbolizer *symbolizer, const struct module *module, struct error *problem)
{
    if (module->main || ++symbolizer->warnings <= MOST_WARNINGS)
        error_warn("%s", error_message(problem));
    else if (symbolizer->warnings == MOST_WARNINGS + 1)
        error_warn("more libraries are missing or were rebuilt");
    error_free(problem);
}

/* Other profilers' files do not identify their binaries, but a later date is a strong hint. */
static struct error *check_age(const struct profile *profile, const struct module *module,
                               const struct elf_file *file)
{
    struct stat status;
    if (module->build_id || module->size || file->path != module->path || !profile->source ||
        stat(profile->source, &status) != 0 || !S_ISREG(status.st_mode) ||
        file->mtime <= status.st_mtime)
        return NULL;
    return error_new("%s is newer than %s, which has no build ID to check; if it was rebuilt, its "
                     "names are wrong",
                     file->path, profile->source);
}

static void open_binary(struct symbolizer *symbolizer, const struct profile *profile,
                        const struct module *module, struct binary *binary)
{
    struct error *problem = search_binary(&symbolizer->search, module, &binary->file);
    if (!problem && profile)
        problem = check_age(profile, module, &binary->file);
    if (!elf_file_has_debug_info(&binary->file))
        search_debug_file(&symbolizer->search, module, &binary->file, &binary->debug_file);
    /* Given the bias, a debug file is enough. */
    if (problem && profile && !(binary->debug_file.elf && module->has_bias))
        warn(symbolizer, module, problem);
    else
        error_free(problem);

    const struct elf_file *files[] = {&binary->file, &binary->debug_file};
    symbol_table_read(&binary->symbols, files, COUNT_OF(files));
    binary->debug_info = debug_info_open(&binary->file) ?: debug_info_open(&binary->debug_file);
    elf_file_detach(&binary->file);
    elf_file_detach(&binary->debug_file);
}

/* False for the kernel's and anonymous mappings. */
static bool is_file(const char *path)
{
    return path && *path != '[' && !text_starts_with(path, "linux-vdso") &&
           !text_starts_with(path, "//anon") && !text_starts_with(path, "/anon_hugepage");
}

/* Without a profile, it warns of nothing. */
static struct binary *binary_of(struct symbolizer *symbolizer, const struct profile *profile,
                                const struct module *module)
{
    uint64_t identity[] = {(uintptr_t)module->path, (uintptr_t)module->build_id, module->size,
                           module->mtime};
    uint32_t index = keyset_add(&symbolizer->identities, identity, sizeof(identity));
    if (index < symbolizer->binaries.count)
        return symbolizer->binaries.items[index];
    struct binary *binary = memory_zeroed(1, sizeof(*binary));
    vector_push(&symbolizer->binaries, binary);
    binary->path = module->path;
    if (is_file(module->path))
        open_binary(symbolizer, profile, module, binary);
    return binary;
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
}

/* Appends the frames at an ELF address to the binary's. */
static void resolve(struct binary *binary, uint64_t address)
{
    struct frame_list *frames = &binary->frames;
    size_t first = frames->count;
    if (binary->debug_info)
        debug_info_frames(binary->debug_info, address, frames);
    if (frames->count == first)
        vector_extend(frames, 1);
    struct frame *outer = &frames->items[frames->count - 1];
    consider_symbol(outer, symbol_table_find(&binary->symbols, address));
    if (!outer->function)
        frames->count = first;
    for (size_t i = first; i < frames->count; i++)
        frames->items[i].module = binary->path;
}

static bool elf_address(const struct binary *binary, const struct module *module, uint64_t *address)
{
    if (!module->has_bias)
        return elf_file_code_address(&binary->file, *address - module->start + module->offset,
                                     address);
    *address -= module->bias;
    return true;
}

static void name_location(struct binary *binary, struct profile *profile, uint32_t index)
{
    const struct location *location = &profile->locations.items[index];
    uint64_t address = location->address;
    if (!elf_address(binary, &profile->modules.items[location->module], &address))
        return;
    uint64_t *answer = map_at(&binary->answer_of_address, address);
    if (!*answer) {
        uint64_t first = binary->frames.count;
        resolve(binary, address);
        *answer = first << 32 | (binary->frames.count - first + 1);
    }
    size_t count = (uint32_t)*answer - 1;
    if (count)
        profile_set_frames(profile, index, &binary->frames.items[*answer >> 32], count);
}

static uint64_t function_key(const struct frame *frame)
{
    return map_hash(map_hash((uintptr_t)frame->function) ^ (uintptr_t)frame->symbol) ^
           (uintptr_t)frame->file;
}

static void note_functions(struct symbolizer *symbolizer, const struct profile *profile,
                           const struct location *location)
{
    for (uint32_t i = 0; i < location->frame_count && location->frames[i].file; i++) {
        uint64_t *known =
            map_at(&symbolizer->occurrence_of_function, function_key(&location->frames[i]));
        if (*known)
            continue;
        vector_push(&symbolizer->occurrences, {.module = profile->modules.items[location->module],
                                               .address = location->address,
                                               .level = i,
                                               .frame_count = location->frame_count});
        *known = symbolizer->occurrences.count;
    }
}

void symbolizer_apply(struct symbolizer *symbolizer, struct profile *profile)
{
    /* A location that was moved to an unloaded module leaves its first version behind, unused. */
    bool *used = memory_zeroed(profile->locations.count, sizeof(*used));
    for (size_t i = 0; i < profile->samples.count; i++)
        for (size_t level = 0; level < profile->samples.items[i].depth; level++)
            used[profile->samples.items[i].stack[level]] = true;

    VECTOR(struct binary *) binaries = {0};
    vector_extend(&binaries, profile->modules.count);
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = &profile->locations.items[i];
        if (!used[i] || location->module == NO_MODULE || !location->address)
            continue;
        struct binary **binary = &binaries.items[location->module];
        if (!location->frame_count) {
            *binary =
                *binary
                    ?: binary_of(symbolizer, profile, &profile->modules.items[location->module]);
            name_location(*binary, profile, i);
        }
        note_functions(symbolizer, profile, location);
    }
    vector_free(&binaries);
    free(used);
}

enum signature symbolizer_signature(struct symbolizer *symbolizer, const struct frame *frame)
{
    uint64_t known = map_get(&symbolizer->occurrence_of_function, function_key(frame));
    if (!known)
        return SIGNATURE_UNKNOWN;
    struct occurrence *seen = &symbolizer->occurrences.items[known - 1];
    if (!seen->classified) {
        seen->classified = true;
        struct binary *binary = binary_of(symbolizer, NULL, &seen->module);
        uint64_t address = seen->address;
        if (binary->debug_info && elf_address(binary, &seen->module, &address))
            seen->signature =
                debug_info_signature(binary->debug_info, address, seen->level, seen->frame_count);
    }
    return seen->signature;
}
