#include "symbol/elf/constant_result.h"

#include <string.h>

#include "util/intern.h"
#include "util/memory.h"

/* The file's bytes from an address to the end of the segment of that type; empty if there is none.
 */
static struct cursor segment_from(const struct elf_file *file, uint32_t type, uint64_t address,
                                  bool *is_writable)
{
    size_t size = 0;
    const char *image = elf_rawfile(file->elf, &size);
    GElf_Phdr segment;
    for (int i = 0; image && gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type != type || address - segment.p_vaddr >= segment.p_filesz ||
            segment.p_offset > size || segment.p_filesz > size - segment.p_offset)
            continue;
        if (is_writable)
            *is_writable = segment.p_flags & PF_W;
        const char *start = image + segment.p_offset;
        return (struct cursor){start + (address - segment.p_vaddr), start + segment.p_filesz};
    }
    return (struct cursor){0};
}

/* Replaces `value` with what the loader would write at the address. False if that comes from
 * another module. */
static bool relocate(Elf *elf, uint64_t address, uint64_t *value)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
            !(header.sh_flags & SHF_ALLOC))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Rela entry;
        for (int i = 0; gelf_getrela(data, i, &entry); i++) {
            if (entry.r_offset != address)
                continue;
            GElf_Sym symbol = {0};
            int index = (int)GELF_R_SYM(entry.r_info);
            gelf_getsym(elf_getdata(elf_getscn(elf, header.sh_link), NULL), index, &symbol);
            *value = symbol.st_value + entry.r_addend;
            return !index || symbol.st_shndx != SHN_UNDEF;
        }
    }
    return true;
}

/* Fails if the program could have changed the value. */
static bool load(const struct elf_file *file, uint64_t address, size_t size, uint64_t *value)
{
    bool is_writable = false;
    struct cursor bytes = segment_from(file, PT_LOAD, address, &is_writable);
    if (is_writable && cursor_done(segment_from(file, PT_GNU_RELRO, address, NULL)))
        return false;
    *value = 0;
    return cursor_take_bytes(&bytes, value, size) && relocate(file->elf, address, value);
}

enum effect { NOTHING, SET_OPERAND, SET_ADDRESS, LOAD, RETURN };

static const struct instruction {
    const char *code;
    uint8_t operand_size, load_size;
    enum effect effect;
} instructions[] = {
    {"\xf3\x0f\x1e\xfa", 0, 0, NOTHING}, /* endbr64 */
    {"\x55", 0, 0, NOTHING},             /* push %rbp */
    {"\x48\x89\xe5", 0, 0, NOTHING},     /* mov %rsp, %rbp */
    {"\x5d", 0, 0, NOTHING},             /* pop %rbp */
    {"\x90", 0, 0, NOTHING},             /* nop */
    {"\x31\xc0", 0, 0, SET_OPERAND},     /* xor %eax, %eax */
    {"\xb8", 4, 0, SET_OPERAND},         /* mov $n, %eax */
    {"\x48\xc7\xc0", 4, 0, SET_OPERAND}, /* mov $n, %rax */
    {"\x48\xb8", 8, 0, SET_OPERAND},     /* movabs $n, %rax */
    {"\x48\x8d\x05", 4, 0, SET_ADDRESS}, /* lea n(%rip), %rax */
    {"\x48\x8b\x05", 4, 8, LOAD},        /* mov n(%rip), %rax */
    {"\x8b\x05", 4, 4, LOAD},            /* mov n(%rip), %eax */
    {"\xc3", 0, 0, RETURN},              /* ret */
};

bool constant_result_of(const struct elf_file *file, uint64_t function, uint64_t *result)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(file->elf, &header) || header.e_machine != EM_X86_64)
        return false;
    struct cursor code = segment_from(file, PT_LOAD, function, NULL);
    const char *start = code.at;
    for (bool is_known = false; !cursor_done(code);) {
        const struct instruction *found = instructions, *end = found + COUNT_OF(instructions);
        while (found < end && !cursor_take(&code, found->code))
            found++;
        uint64_t operand = 0;
        if (found == end || !cursor_take_bytes(&code, &operand, found->operand_size))
            return false;
        if (found->effect == RETURN)
            return is_known;
        if (found->effect == NOTHING)
            continue;
        uint64_t relative = function + (code.at - start) + (int32_t)operand;
        *result = found->effect == SET_OPERAND ? operand : relative;
        is_known = found->effect != LOAD || load(file, relative, found->load_size, result);
    }
    return false;
}

const char *constant_result_string(const struct elf_file *file, uint64_t address)
{
    struct cursor bytes = segment_from(file, PT_LOAD, address, NULL);
    return !cursor_done(bytes) && memchr(bytes.at, 0, cursor_size(bytes)) ? intern(bytes.at) : NULL;
}
