#include "symbol/elf/compressed.h"

#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>

#include "util/vector.h"

/* ELFCOMPRESS_ZSTD, which older headers lack. */
enum { METHOD_ZSTD = 2 };

/* A larger claim comes from a damaged file. Real sections shrink 3 to 20 times. */
enum { MOST_EXPANSION = 1024 };

struct section {
    size_t index, offset, size; /* `offset` and `size` are those of its unpacked bytes. */
    struct cursor packed;
    bool is_zstd;
};

static bool needs_unpacking(Elf *elf, Elf_Scn *section, struct section *found)
{
    GElf_Chdr header;
    if (!gelf_getchdr(section, &header) ||
        (header.ch_type != METHOD_ZSTD && header.ch_type != ELFCOMPRESS_ZLIB))
        return false;
    /* gelf_getchdr has checked that the data holds a header. */
    const Elf_Data *data = elf_getdata(section, NULL);
    const char *bytes = data->d_buf;
    *found = (struct section){
        .index = elf_ndxscn(section),
        .size = header.ch_size,
        .is_zstd = header.ch_type == METHOD_ZSTD,
        .packed = {bytes + gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT), bytes + data->d_size}};
    return true;
}

static bool decompress(const struct section *section, char *plain)
{
    size_t packed_size = cursor_size(section->packed);
    if (section->is_zstd)
        return ZSTD_decompress(plain, section->size, section->packed.at, packed_size) ==
               section->size;
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        memory_exhausted();
    enum libdeflate_result result = libdeflate_zlib_decompress(
        decompressor, section->packed.at, packed_size, plain, section->size, NULL);
    libdeflate_free_decompressor(decompressor);
    return result == LIBDEFLATE_SUCCESS;
}

/* Unpacks a section to its place in the image, and points its header there. */
static bool unpack(Elf *elf, char *image, const struct section *section)
{
    GElf_Shdr header;
    Elf_Scn *handle = elf_getscn(elf, section->index);
    if (!gelf_getshdr(handle, &header) || !decompress(section, image + section->offset))
        return false;
    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    header.sh_offset = section->offset;
    header.sh_size = section->size;
    return gelf_update_shdr(handle, &header);
}

/* libdw takes no sections from its caller, so it is given a copy of the file with more at its end.
 */
bool compressed_unpack_sections(struct elf_file *file)
{
    size_t file_size = 0;
    const char *bytes = elf_rawfile(file->elf, &file_size);
    size_t size = file_size;
    VECTOR(struct section) sections = {0};
    bool sound = true;
    for (Elf_Scn *handle = NULL; sound && (handle = elf_nextscn(file->elf, handle));) {
        struct section section;
        if (!needs_unpacking(file->elf, handle, &section))
            continue;
        section.offset = size;
        sound =
            !__builtin_add_overflow(size, section.size, &size) && size / MOST_EXPANSION < file_size;
        vector_push(&sections, section);
    }
    if (sound && sections.count) {
        char *image = memcpy(memory_zeroed(size, 1), bytes, file_size);
        Elf *editor = elf_memory(image, size);
        for (size_t i = 0; sound && i < sections.count; i++)
            sound = unpack(editor, image, &sections.items[i]);
        elf_end(editor);
        sound &= elf_file_adopt(file, image, size);
    }
    vector_free(&sections);
    return sound;
}

bool compressed_open_symbols(const struct elf_file *file, struct elf_file *symbols)
{
    enum { STEP = 1 << 16 };
    *symbols = (struct elf_file){0};
    struct cursor packed = elf_file_bytes(file, ".gnu_debugdata");
    lzma_stream stream = {.next_in = (const uint8_t *)packed.at, .avail_in = cursor_size(packed)};
    if (cursor_done(packed))
        return false;
    VECTOR(char) image = {0};
    lzma_ret result = lzma_stream_decoder(&stream, UINT64_MAX, 0);
    while (result == LZMA_OK && image.count / MOST_EXPANSION < cursor_size(packed)) {
        stream.next_out = (uint8_t *)vector_extend(&image, STEP);
        stream.avail_out = STEP;
        result = lzma_code(&stream, LZMA_FINISH);
        image.count -= stream.avail_out;
    }
    lzma_end(&stream);
    if (result == LZMA_STREAM_END)
        return elf_file_adopt(symbols, image.items, image.count);
    vector_free(&image);
    return false;
}
