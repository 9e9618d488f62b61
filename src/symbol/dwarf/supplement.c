#include "symbol/dwarf/supplement.h"

#include "util/intern.h"
#include "util/text.h"

/* Both sections end with a path, a zero and the ID. .debug_sup gives the ID's length before it. */
static struct supplement parse_link(struct cursor bytes, size_t length_size)
{
    struct cursor path = cursor_until(&bytes, '\0');
    if (cursor_size(bytes) <= length_size)
        return (struct supplement){0};
    return (struct supplement){intern_optional(intern_cursor(path)),
                               text_hex(bytes.at + length_size, cursor_size(bytes) - length_size)};
}

static struct supplement parse_debug_sup(const struct elf_file *file, bool of_supplement)
{
    struct cursor bytes = elf_file_bytes(file, ".debug_sup");
    uint16_t version;
    if (!cursor_take_bytes(&bytes, &version, sizeof(version)) ||
        !cursor_take_byte(&bytes, of_supplement))
        return (struct supplement){0};
    return parse_link(bytes, 1);
}

struct supplement supplement_needed_by(const struct elf_file *file)
{
    struct supplement link = parse_link(elf_file_bytes(file, ".gnu_debugaltlink"), 0);
    return link.path ? link : parse_debug_sup(file, false);
}

const char *supplement_id_of(const struct elf_file *file)
{
    return file->build_id ?: parse_debug_sup(file, true).id;
}
