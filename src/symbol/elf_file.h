/* An open ELF file and what identifies it. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

/* Strings are interned. `elf` is NULL when nothing is open. */
struct elf_file {
    Elf *elf;
    int descriptor;
    const char *path, *build_id;
    int64_t size, mtime;
};

/* Fails with errno set, to ENOEXEC if the path is not an ELF file. */
bool elf_file_open(const char *path, struct elf_file *file);

/* Gives up the descriptor and keeps the contents, since a program may have a thousand modules. */
void elf_file_detach(struct elf_file *file);

void elf_file_close(struct elf_file *file);

bool elf_file_has_debug_info(const struct elf_file *file);

/* The ELF address of the code at an offset in the file. False if there is no code there. */
bool elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t *address);

/* The checksum that a debug link records. */
uint32_t elf_file_checksum(const struct elf_file *file);
