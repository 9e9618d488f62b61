/* An ELF file's segments and notes as they lie in memory, be it the caller's or a copy of another
 * process's. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

#include "common/record.h"

/* Fills in the extents of a module and of its code. Its `bias` must have been set. */
void loaded_elf_measure(struct record_module *module, const Elf64_Phdr *segments, unsigned count,
                        size_t page_size);

/* What is left of a PT_NOTE segment. Nothing in it is trusted. */
struct loaded_elf_notes {
    const uint8_t *bytes;
    size_t size, alignment;
};

struct loaded_elf_note {
    Elf64_Nhdr head;
    const uint8_t *name, *value;
};

/* Takes the next note. False at the end, or at one that is cut short. */
bool loaded_elf_next_note(struct loaded_elf_notes *rest, struct loaded_elf_note *note);

/* Copies the build ID into the module, if it is among these notes. */
void loaded_elf_find_build_id(struct record_module *module, struct loaded_elf_notes notes);
