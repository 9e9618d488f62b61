/* An open ELF file and what identifies it. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

#include "util/cursor.h"

/* Strings are interned. `elf` is NULL when nothing is open. */
struct elf_file {
    Elf *elf;
    int descriptor;
    char *image; /* Its bytes, if they were unpacked in memory. */
    const char *path, *build_id;
    int64_t size, mtime;
};

/* Fails with errno set, to ENOEXEC if the path is not an ELF file. */
bool elf_file_open(const char *path, struct elf_file *file);

/* Replaces the file's contents with `image`, which is taken over even if it is not ELF. */
bool elf_file_adopt(struct elf_file *file, char *image, size_t size);

/* Gives up the descriptor and keeps the contents, since a program may have a thousand modules. */
void elf_file_detach(struct elf_file *file);

void elf_file_close(struct elf_file *file);

/* NULL if there is no such section, or it has no contents. ".debug_x" also finds ".zdebug_x". */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name);

/* A section's contents, which may be changed in memory; empty if there are none. */
struct cursor elf_file_bytes(const struct elf_file *file, const char *name);

bool elf_file_has_debug_info(const struct elf_file *file);

/* The lowest ELF address of any code. A separate debug file knows it too. */
uint64_t elf_file_code_start(const struct elf_file *file);

/* The ELF address of the code at an offset in the file. False if there is no code there. */
bool elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t *address);

/* The size in memory of its writable segments; 0 if nothing is open. */
uint64_t elf_file_data_size(const struct elf_file *file);

/* The checksum that a debug link records. */
uint32_t elf_file_checksum(const struct elf_file *file);
