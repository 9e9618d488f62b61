#include "symbol/elf_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "util/intern.h"

static const char *read_build_id(Elf *elf)
{
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    char text[2 * 64];
    if (size <= 0 || (size_t)size > sizeof(text) / 2)
        return NULL;
    for (ssize_t i = 0; i < 2 * size; i++)
        text[i] = "0123456789abcdef"[((const unsigned char *)bytes)[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return intern_bytes(text, 2 * size);
}

bool elf_file_open(const char *path, struct elf_file *file)
{
    *file = (struct elf_file){.descriptor = -1};
    /* A profile may name any path, and merely opening a device or a pipe can have effects. */
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    if (S_ISREG(status.st_mode)) {
        file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (file->descriptor < 0)
            return false;
        elf_version(EV_CURRENT);
        file->elf = elf_begin(file->descriptor, ELF_C_READ_MMAP, NULL);
    }
    if (!file->elf || elf_kind(file->elf) != ELF_K_ELF) {
        elf_end(file->elf);
        file->elf = NULL;
        if (file->descriptor >= 0)
            close(file->descriptor);
        errno = ENOEXEC;
        return false;
    }
    file->path = intern(path);
    file->build_id = read_build_id(file->elf);
    file->size = status.st_size;
    file->mtime = status.st_mtime;
    return true;
}

void elf_file_detach(struct elf_file *file)
{
    if (!file->elf || file->descriptor < 0)
        return;
    elf_cntl(file->elf, ELF_C_FDREAD);
    close(file->descriptor);
    file->descriptor = -1;
}

void elf_file_close(struct elf_file *file)
{
    if (file->elf && file->descriptor >= 0)
        close(file->descriptor);
    elf_end(file->elf);
    *file = (struct elf_file){0};
}

bool elf_file_has_debug_info(const struct elf_file *file)
{
    size_t names;
    if (!file->elf || elf_getshdrstrndx(file->elf, &names) != 0)
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
            continue;
        const char *name = elf_strptr(file->elf, names, header.sh_name);
        if (name && (strcmp(name, ".debug_info") == 0 || strcmp(name, ".zdebug_info") == 0))
            return true;
    }
    return false;
}

bool elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
    GElf_Phdr segment;
    for (int i = 0; file->elf && gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
            offset - segment.p_offset < segment.p_filesz) {
            *address = offset - segment.p_offset + segment.p_vaddr;
            return true;
        }
    return false;
}

uint32_t elf_file_checksum(const struct elf_file *file)
{
    size_t size = 0;
    const char *bytes = elf_rawfile(file->elf, &size);
    return crc32_z(0, (const Bytef *)bytes, size);
}
