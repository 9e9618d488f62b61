#include "symbol/symbolizer.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "common/system_library.h"
#include "symbol/lsan_settings.h"
#include "symbol/tail_calls.h"
#include "util/intern.h"
#include "util/text.h"

/* A profile from another machine may lack dozens of libraries. */
enum { MOST_WARNINGS = 6 };

/* What an ELF address was found to be: a run of the binary's `frames`, or a gap. */
struct answer {
    size_t first, count;
    const struct name_gap *gap;
};

struct cached_binary {
    struct binary binary;
    struct map answer_of_address; /* Plus 1. */
    VECTOR(struct answer) answers;
    struct frame_list frames;
    struct lsan_settings lsan;
    bool has_read_lsan;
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
    bool skips_libc;
    struct keyset identities;
    VECTOR(struct cached_binary *) binaries; /* One for each identity. */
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

void symbolizer_skip_libc(struct symbolizer *symbolizer)
{
    symbolizer->skips_libc = true;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    for (size_t i = 0; i < symbolizer->binaries.count; i++) {
        struct cached_binary *cached = symbolizer->binaries.items[i];
        binary_close(&cached->binary);
        map_free(&cached->answer_of_address);
        vector_free(&cached->answers);
        vector_free(&cached->frames);
        free(cached);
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

/* Without a profile, it warns of nothing. */
static struct cached_binary *binary_of(struct symbolizer *symbolizer, const struct profile *profile,
                                       const struct module *module)
{
    uint64_t identity[] = {(uintptr_t)module->path, (uintptr_t)module->build_id, module->size,
                           module->mtime};
    uint32_t index = keyset_add(&symbolizer->identities, identity, sizeof(identity));
    if (index < symbolizer->binaries.count)
        return symbolizer->binaries.items[index];
    struct cached_binary *cached = memory_zeroed(1, sizeof(*cached));
    vector_push(&symbolizer->binaries, cached);
    struct error *problem =
        binary_open(&cached->binary, &symbolizer->search, module,
                    !(symbolizer->skips_libc && system_library_of(module->path)));
    if (!problem && profile && cached->binary.file.elf)
        problem = check_age(profile, module, &cached->binary.file);
    /* Given the bias, a debug file is enough. */
    if (problem && profile && !(cached->binary.debug_file.elf && module->has_bias))
        warn(symbolizer, module, problem);
    else
        error_free(problem);
    return cached;
}

static void name_location(struct cached_binary *cached, struct profile *profile, uint32_t index)
{
    struct location *location = &profile->locations.items[index];
    uint64_t address = location->address;
    if (!binary_elf_address(&cached->binary, &profile->modules.items[location->module], &address))
        return;
    uint64_t *known = map_at(&cached->answer_of_address, address);
    if (!*known) {
        size_t first = cached->frames.count;
        const struct name_gap *gap = binary_frames(&cached->binary, address, &cached->frames);
        vector_push(&cached->answers, {first, cached->frames.count - first, gap});
        *known = cached->answers.count;
    }
    const struct answer *answer = &cached->answers.items[*known - 1];
    location->gap = answer->gap;
    if (answer->count)
        profile_set_frames(profile, index, &cached->frames.items[answer->first], answer->count);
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

static void name_holder(struct symbolizer *symbolizer, const struct profile *profile,
                        struct holder *holder)
{
    const struct module *module = &profile->modules.items[holder->module];
    bool is_thread_local = holder->kind == ROOT_THREAD_LOCAL;
    uint64_t address = holder->address - (is_thread_local ? 0 : module->bias);
    holder->name =
        binary_variable(&binary_of(symbolizer, profile, module)->binary, address, is_thread_local,
                        &holder->size)
            ?: intern_format("%s+0x%" PRIx64, text_basename(module->path ?: ""), address);
}

static struct binary *open_binary(void *symbolizer, const struct profile *profile,
                                  const struct module *module)
{
    return &binary_of(symbolizer, profile, module)->binary;
}

/* Only a snapshot's stacks are known to lack no other frames. */
static void restore_tail_calls(struct symbolizer *symbolizer, struct profile *profile)
{
    size_t known = profile->locations.count;
    if (profile->snapshot.version)
        tail_calls_restore(profile, open_binary, symbolizer);
    for (size_t i = known; i < profile->locations.count; i++)
        note_functions(symbolizer, profile, &profile->locations.items[i]);
}

static void describe_modules(struct symbolizer *symbolizer, struct profile *profile)
{
    for (size_t i = 0; i < profile->modules.count; i++) {
        struct cached_binary *cached = binary_of(symbolizer, profile, &profile->modules.items[i]);
        if (!cached->has_read_lsan && profile->snapshot.scan.cause) {
            cached->lsan = lsan_settings_of(&cached->binary);
            cached->has_read_lsan = true;
        }
        profile->modules.items[i].lsan = cached->lsan;
        profile->modules.items[i].data_bytes = elf_file_data_size(&cached->binary.file);
    }
}

/* Only the innermost few frames are likely to have the block in a variable. */
static const char *find_field(struct symbolizer *symbolizer, const struct profile *profile,
                              const struct lead *lead, struct lead_stack stack)
{
    enum { MOST_FRAMES = 4 };
    const char *field = NULL;
    for (size_t i = 0; !field && i < stack.depth && i < MOST_FRAMES; i++) {
        const struct location *location = &profile->locations.items[stack.locations[i]];
        if (!location->frame_count || !location->frames->file || location->module == NO_MODULE)
            continue;
        const struct module *module = &profile->modules.items[location->module];
        const struct binary *binary = &binary_of(symbolizer, profile, module)->binary;
        uint64_t address = location->address;
        if (binary->debug_info && binary_elf_address(binary, module, &address))
            field = debug_info_field(binary->debug_info, address, lead->owner_size, lead->offset);
    }
    return field;
}

static void name_fields(struct symbolizer *symbolizer, const struct profile *profile)
{
    for (size_t i = 0; i < profile->samples.count; i++)
        for (struct lead *lead = profile_leads_of(&profile->samples.items[i]); lead;
             lead = lead->next)
            if (lead->kind != LEAD_OTHERS_FREED)
                lead->field = find_field(symbolizer, profile, lead, lead->owner)
                                  ?: find_field(symbolizer, profile, lead, lead->stack);
}

static void mark_used(bool *used, const uint32_t *locations, size_t count)
{
    for (size_t i = 0; i < count; i++)
        used[locations[i]] = true;
}

void symbolizer_apply(struct symbolizer *symbolizer, struct profile *profile)
{
    /* A location that was moved to an unloaded module leaves its first version behind, unused. */
    bool *used = memory_zeroed(profile->locations.count, sizeof(*used));
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        mark_used(used, sample->stack, sample->depth);
        for (const struct lead *lead = profile_leads_of(sample); lead; lead = lead->next) {
            mark_used(used, lead->stack.locations, lead->stack.depth);
            mark_used(used, lead->owner.locations, lead->owner.depth);
        }
    }

    VECTOR(struct cached_binary *) binaries = {0};
    vector_extend(&binaries, profile->modules.count);
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = &profile->locations.items[i];
        if (!used[i] || location->module == NO_MODULE || !location->address)
            continue;
        struct cached_binary **binary = &binaries.items[location->module];
        if (!location->frame_count) {
            *binary =
                *binary
                    ?: binary_of(symbolizer, profile, &profile->modules.items[location->module]);
            name_location(*binary, profile, i);
        }
        note_functions(symbolizer, profile, location);
    }
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct site *site = profile->samples.items[i].site;
        if (site && site->reach && site->reach->holder.module != NO_MODULE)
            name_holder(symbolizer, profile, &site->reach->holder);
    }
    restore_tail_calls(symbolizer, profile);
    name_fields(symbolizer, profile);
    if (profile->snapshot.version)
        describe_modules(symbolizer, profile);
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
        struct binary *binary = &binary_of(symbolizer, NULL, &seen->module)->binary;
        uint64_t address = seen->address;
        if (binary->debug_info && binary_elf_address(binary, &seen->module, &address))
            seen->signature =
                debug_info_signature(binary->debug_info, address, seen->level, seen->frame_count);
    }
    return seen->signature;
}
