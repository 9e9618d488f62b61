#include "common/loaded_elf.h"

#include <string.h>

void loaded_elf_measure(struct record_module *module, const Elf64_Phdr *segments, unsigned count,
                        size_t page_size)
{
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        const uint64_t first = module->bias + segment->p_vaddr;
        const uint64_t start = first & -page_size,
                       end = (first + segment->p_memsz + page_size - 1) & -page_size;
        module->start = module->end ? module->start : start;
        module->end = end > module->end ? end : module->end;
        if (!(segment->p_flags & PF_X))
            continue;
        if (!module->text_end) {
            module->text_start = start;
            module->text_offset = segment->p_offset & -page_size;
        }
        module->text_end = end;
    }
}

bool loaded_elf_next_note(struct loaded_elf_notes *rest, struct loaded_elf_note *note)
{
    const size_t pad = rest->alignment == 8 ? 7 : 3;
    if (rest->size < sizeof note->head)
        return false;
    memcpy(&note->head, rest->bytes, sizeof note->head);
    const size_t value = (sizeof note->head + note->head.n_namesz + pad) & ~pad;
    if (value + note->head.n_descsz > rest->size)
        return false;
    note->name = rest->bytes + sizeof note->head;
    note->value = rest->bytes + value;
    const size_t padded = (value + note->head.n_descsz + pad) & ~pad,
                 taken = padded < rest->size ? padded : rest->size;
    rest->bytes += taken;
    rest->size -= taken;
    return true;
}

void loaded_elf_find_build_id(struct record_module *module, struct loaded_elf_notes notes)
{
    for (struct loaded_elf_note note; loaded_elf_next_note(&notes, &note);) {
        if (note.head.n_type == NT_GNU_BUILD_ID && note.head.n_namesz == sizeof "GNU" &&
            memcmp(note.name, "GNU", sizeof "GNU") == 0 &&
            note.head.n_descsz <= sizeof module->build_id) {
            module->build_id_size = (uint8_t)note.head.n_descsz;
            memcpy(module->build_id, note.value, note.head.n_descsz);
        }
    }
}
