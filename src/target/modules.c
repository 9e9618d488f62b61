#include "target/modules.h"

#include "common/loaded_elf.h"
#include "common/system_library.h"

#include <elf.h>
#include <string.h>

enum { MOST_SEGMENTS = 32, MOST_NOTE_BYTES = 512 };

static void read_build_id(struct target *target, const Elf64_Phdr *segment,
                          struct record_module *record)
{
    uint8_t notes[MOST_NOTE_BYTES];
    size_t size = segment->p_memsz < sizeof notes ? segment->p_memsz : sizeof notes;
    size = target->methods->read(target, record->bias + segment->p_vaddr, notes, size);
    loaded_elf_find_build_id(record, (struct loaded_elf_notes){notes, size, segment->p_align});
}

static bool describe(struct target *target, const struct target_mapping *first,
                     struct record_module *record)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
    if (!target_read(target, first->span.start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phnum > MOST_SEGMENTS ||
        !target_read(target, first->span.start + header.e_phoff, segments,
                     header.e_phnum * sizeof *segments))
        return false;
    const Elf64_Phdr *end = segments + header.e_phnum;
    const Elf64_Phdr *lowest = segments;
    while (lowest < end && lowest->p_type != PT_LOAD)
        lowest++;
    if (lowest == end)
        return false;
    *record =
        (struct record_module){.bias = first->span.start - (lowest->p_vaddr & -target->page_size),
                               .is_main = header.e_type == ET_EXEC};
    loaded_elf_measure(record, segments, header.e_phnum, target->page_size);
    for (const Elf64_Phdr *segment = segments; segment < end; segment++) {
        if (segment->p_type == PT_NOTE && !record->build_id_size)
            read_build_id(target, segment, record);
        /* libc names an interpreter too, so that it can be run. */
        record->is_main |=
            segment->p_type == PT_INTERP && system_library_of(first->path) != SYSTEM_LIBC;
    }
    return record->end > record->start;
}

/* A file that the program only reads has no part that is mapped as code. */
static bool has_code(const struct target *target, size_t index)
{
    const struct target_mapping *first = &target->mappings.items[index];
    for (; index < target->mappings.count; index++) {
        const struct target_mapping *part = &target->mappings.items[index];
        if (part->inode && (part->inode != first->inode || (part != first && !part->offset &&
                                                            part->span.start != part[-1].span.end)))
            return false;
        if (part->is_executable || (part->inode && part->is_writable))
            return true;
    }
    return false;
}

void target_modules_find(struct target *target, target_modules *modules)
{
    uintptr_t covered = 0;
    for (size_t i = 0; i < target->mappings.count; i++) {
        const struct target_mapping *first = &target->mappings.items[i];
        struct target_module module;
        if (!first->inode || first->offset || first->is_shared || first->span.start < covered ||
            strncmp(first->path, "/dev/", 5) == 0 || !has_code(target, i) ||
            !describe(target, first, &module.record))
            continue;
        char *path = scratch_get(target->scratch, strlen(first->path) + 1);
        if (!path)
            return;
        module.path = memcpy(path, first->path, strlen(first->path) + 1);
        module.span = (struct span){module.record.start, module.record.end};
        covered = module.span.end;
        SCRATCH_PUSH(target->scratch, modules, module);
    }
}

const char *target_module_name(const struct target_module *module)
{
    const char *slash = strrchr(module->path, '/');
    return slash ? slash + 1 : module->path;
}
