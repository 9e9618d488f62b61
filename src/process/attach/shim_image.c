#include "process/attach/shim_image.h"

#include <errno.h>
#include <fcntl.h>
#include <libelf.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/vector.h"

enum { PAGE = 4096, PACKED_RELOCATIONS = 19 /* SHT_RELR */ };

static struct error *lay_out(Elf *elf, struct shim_image *shim)
{
    size_t count = 0, file_size = 0;
    const char *file = elf_rawfile(elf, &file_size);
    const Elf64_Ehdr *header = elf64_getehdr(elf);
    const Elf64_Phdr *segments = elf64_getphdr(elf);
    if (!header || header->e_machine != EM_X86_64 || !segments || elf_getphdrnum(elf, &count) != 0)
        return error_new("not a library for x86-64");
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        if (segment->p_type == PT_TLS && (segment->p_filesz || segment->p_memsz > ATTACH_TLS_SIZE))
            return error_new("its thread-local data does not fit");
        if (segment->p_type != PT_LOAD)
            continue;
        if (segment->p_offset + segment->p_filesz > file_size || segment->p_vaddr < shim->size)
            return error_new("it is cut short or damaged");
        const size_t end = segment->p_vaddr + segment->p_filesz;
        shim->bytes = memory_resize(shim->bytes, end, 1);
        memset(shim->bytes + shim->stored_size, 0, end - shim->stored_size);
        memcpy(shim->bytes + segment->p_vaddr, file + segment->p_offset, segment->p_filesz);
        shim->stored_size = end;
        shim->size = segment->p_vaddr + segment->p_memsz;
        if (segment->p_flags & PF_W && !shim->writable)
            shim->writable = segment->p_vaddr & -(size_t)PAGE;
    }
    return NULL;
}

static struct error *note_indirect(struct shim_image *shim, size_t place)
{
    for (size_t i = 0; i < ATTACH_MOST_INDIRECT; i++)
        if (!shim->indirect[i]) {
            shim->indirect[i] = place;
            return NULL;
        }
    return error_new("it imports too many indirect functions");
}

static struct error *relocate(struct shim_image *shim, const Elf64_Rela *relocation,
                              const Elf64_Sym *symbol, const char *name, const struct image *image)
{
    const uint32_t type = ELF64_R_TYPE(relocation->r_info);
    uint64_t value = symbol->st_value + relocation->r_addend;
    if (relocation->r_offset + sizeof(value) > shim->stored_size)
        return error_new("it is cut short or damaged");
    if (type == R_X86_64_TPOFF64) {
        value += ATTACH_TLS_OFFSET;
    } else if (type != R_X86_64_RELATIVE && type != R_X86_64_GLOB_DAT &&
               type != R_X86_64_JUMP_SLOT && type != R_X86_64_64) {
        return error_new("it has a relocation of type %u", type);
    } else if (type == R_X86_64_RELATIVE || symbol->st_shndx != SHN_UNDEF) {
        vector_push(&shim->pointers, relocation->r_offset);
    } else {
        const struct image_symbol found = image_import(image, name);
        if (!found.address && ELF64_ST_BIND(symbol->st_info) != STB_WEAK)
            return error_new("it needs %s, which the process's glibc lacks", name);
        if (found.type == STT_GNU_IFUNC)
            TRY(note_indirect(shim, relocation->r_offset));
        value = found.address + relocation->r_addend;
    }
    memcpy(shim->bytes + relocation->r_offset, &value, sizeof(value));
    return NULL;
}

/* An even word is a place. An odd one has a bit for each of the 63 words that follow. */
static void note_packed(struct shim_image *shim, const Elf_Data *data)
{
    const uint64_t *words = data->d_buf;
    for (size_t i = 0, place = 0; i < data->d_size / sizeof(*words); i++) {
        if (!(words[i] & 1))
            vector_push(&shim->pointers, place = words[i]);
        for (int bit = 1; words[i] & 1 && bit < 64; bit++) {
            place += sizeof(*words);
            if (words[i] >> bit & 1)
                vector_push(&shim->pointers, place);
        }
    }
}

static struct error *bind(Elf *elf, const struct image *image, struct shim_image *shim)
{
    const Elf64_Sym *symbols = NULL;
    size_t symbol_count = 0, names = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const Elf_Data *data = header->sh_flags & SHF_ALLOC ? elf_getdata(section, NULL) : NULL;
        if (data && header->sh_type == SHT_DYNSYM) {
            symbols = data->d_buf;
            symbol_count = data->d_size / sizeof(*symbols);
            names = header->sh_link;
        }
        if (data && header->sh_type == PACKED_RELOCATIONS)
            note_packed(shim, data);
        for (size_t i = 0;
             data && header->sh_type == SHT_RELA && i < data->d_size / sizeof(Elf64_Rela); i++) {
            const Elf64_Rela *relocation = (const Elf64_Rela *)data->d_buf + i;
            if (ELF64_R_SYM(relocation->r_info) >= symbol_count)
                return error_new("it is cut short or damaged");
            const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocation->r_info)];
            TRY(relocate(shim, relocation, symbol, elf_strptr(elf, names, symbol->st_name) ?: "",
                         image));
        }
    }
    for (size_t i = 0; i < symbol_count; i++)
        if (strcmp(elf_strptr(elf, names, symbols[i].st_name) ?: "", ATTACH_ENTRY) == 0)
            shim->entry = symbols[i].st_value;
    return shim->entry ? NULL : error_new("it lacks " ATTACH_ENTRY);
}

struct error *shim_image_read(const char *path, const struct image *image, struct shim_image *shim)
{
    *shim = (struct shim_image){0};
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return error_new("%s: %s", path, strerror(errno));
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
    struct error *error = lay_out(elf, shim) ?: bind(elf, image, shim);
    elf_end(elf);
    close(file);
    return error_context(error, "%s", path);
}

struct error *shim_image_map(const struct shim_image *shim, struct borrowed_thread *thread,
                             struct attach_request *request, uint64_t *entry)
{
    /* No page is ever writable and executable, and none becomes executable later: systemd's
     * MemoryDenyWriteExecute forbids both. */
    uint64_t base, unused;
    TRY(borrow_system_call(thread,
                           (const uint64_t[7]){SYS_mmap, 0, shim->size, PROT_READ | PROT_EXEC,
                                               MAP_PRIVATE | MAP_ANONYMOUS, -1},
                           &base));
    char *bytes = memory_copy(shim->bytes, shim->stored_size);
    for (size_t i = 0; i < shim->pointers.count; i++)
        *(uint64_t *)(bytes + shim->pointers.items[i]) += base;
    struct error *error =
        borrow_system_call(thread,
                           (const uint64_t[7]){SYS_mprotect, base + shim->writable,
                                               shim->size - shim->writable, PROT_READ | PROT_WRITE},
                           &unused)
            ?: borrow_write(thread, base, bytes, shim->stored_size);
    free(bytes);
    if (error) {
        error_free(
            borrow_system_call(thread, (const uint64_t[7]){SYS_munmap, base, shim->size}, &unused));
        return error;
    }
    for (size_t i = 0; i < ATTACH_MOST_INDIRECT; i++)
        request->indirect[i] = shim->indirect[i] ? base + shim->indirect[i] : 0;
    *entry = base + shim->entry;
    return NULL;
}
