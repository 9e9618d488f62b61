#include "symbol/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "util/intern.h"
#include "util/text.h"

static const char *read_build_id(Elf *elf)
{
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    return size > 0 ? text_hex(bytes, size) : NULL;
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
        file->elf = elf_begin(file->descriptor, ELF_C_READ_MMAP_PRIVATE, NULL);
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

bool elf_file_adopt(struct elf_file *file, char *image, size_t size)
{
    Elf *elf = elf_memory(image, size);
    if (!elf || elf_kind(elf) != ELF_K_ELF) {
        elf_end(elf);
        free(image);
        return false;
    }
    struct elf_file adopted = *file;
    elf_file_close(file);
    *file = adopted;
    file->elf = elf;
    file->image = image;
    file->descriptor = -1;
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
    free(file->image);
    *file = (struct elf_file){0};
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name)
{
    size_t names;
    if (!file->elf || elf_getshdrstrndx(file->elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
            continue;
        const char *own = elf_strptr(file->elf, names, header.sh_name);
        if (own && (strcmp(own, name) == 0 ||
                    (text_starts_with(own, ".zdebug") && strcmp(own + 2, name + 1) == 0)))
            return section;
    }
    return NULL;
}

struct cursor elf_file_bytes(const struct elf_file *file, const char *name)
{
    Elf_Scn *section = elf_file_section(file, name);
    GElf_Shdr header;
    if (section && gelf_getshdr(section, &header) && (header.sh_flags & SHF_COMPRESSED))
        elf_compress(section, 0, 0);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    if (!data || !data->d_buf)
        return cursor_of("");
    return (struct cursor){data->d_buf, (char *)data->d_buf + data->d_size};
}

bool elf_file_has_debug_info(const struct elf_file *file)
{
    return elf_file_section(file, ".debug_info");
}

uint64_t elf_file_code_start(const struct elf_file *file)
{
    uint64_t start = UINT64_MAX;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR) &&
            header.sh_addr < start)
            start = header.sh_addr;
    return start;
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

uint64_t elf_file_data_size(const struct elf_file *file)
{
    uint64_t size = 0;
    GElf_Phdr segment;
    for (int i = 0; file->elf && gelf_getphdr(file->elf, i, &segment); i++)
        size += segment.p_type == PT_LOAD && segment.p_flags & PF_W ? segment.p_memsz : 0;
    return size;
}

uint32_t elf_file_checksum(const struct elf_file *file)
{
    size_t size = 0;
    const char *bytes = elf_rawfile(file->elf, &size);
    return crc32_z(0, (const Bytef *)bytes, size);
}
