#include "symbol/dwarf/debug_lines.h"

#include <dwarf.h>

#include "symbol/dwarf/die.h"
#include "util/intern.h"

/* The unit's part of .debug_line. */
static struct cursor line_program(const struct elf_file *file, Dwarf_Die *unit)
{
    struct cursor bytes = elf_file_bytes(file, ".debug_line");
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    uint32_t length;
    if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) != 0 ||
        offset > cursor_size(bytes))
        return cursor_of("");
    bytes.at += offset;
    if (cursor_take_bytes(&bytes, &length, sizeof(length)) && length < cursor_size(bytes))
        bytes.end = bytes.at + length;
    return bytes;
}

void debug_lines_hide_discarded(const struct elf_file *file, Dwarf_Die *unit)
{
    /* An address of these bytes is above all code, and leaves room for the sequence's length. */
    enum { OPCODE_SIZE = 3, UNUSED_ADDRESS_BYTE = 0xf0 };
    size_t address_size = gelf_fsize(file->elf, ELF_T_ADDR, 1, EV_CURRENT);
    /* So many zeros occur in no other instruction, so the program need not be decoded. */
    const char set_to_zero[OPCODE_SIZE + sizeof(uint64_t)] = {0, (char)(1 + address_size),
                                                              DW_LNE_set_address};
    struct cursor rest = line_program(file, unit);
    for (char *found;
         (found = memmem(rest.at, cursor_size(rest), set_to_zero, OPCODE_SIZE + address_size));
         rest.at = found + 1)
        memset(found + OPCODE_SIZE, UNUSED_ADDRESS_BYTE, address_size);
}

static const char *full_path(Dwarf_Die *unit, const char *file)
{
    if (!file || *file == '/')
        return intern_optional(file);
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr_integrate(unit, DW_AT_comp_dir, &attribute));
    return folder && *folder == '/' ? intern_format("%s/%s", folder, file) : intern(file);
}

static int number_of(Dwarf_Line *row)
{
    int number = 0;
    dwarf_lineno(row, &number);
    return number;
}

static Dwarf_Addr address_of(Dwarf_Line *row)
{
    Dwarf_Addr address = 0;
    dwarf_lineaddr(row, &address);
    return address;
}

static bool ends_sequence(Dwarf_Line *row)
{
    bool ends = false;
    dwarf_lineendsequence(row, &ends);
    return ends;
}

/* Folded code has one sequence of rows for each function in it, and libdw merges them by address.
 * Every sequence has equally many rows at an address, and its last one holds. Of those, this picks
 * the first line at or after the function's declaration. */
static Dwarf_Line *row_of_function(Dwarf_Die *unit, Dwarf_Line *any, Dwarf_Die *function)
{
    Dwarf_Lines *table;
    size_t count, sequences = 0;
    Dwarf_Attribute attribute;
    Dwarf_Word declared;
    if (dwarf_formudata(die_attribute(function, DW_AT_decl_line, &attribute), &declared) != 0 ||
        dwarf_getsrclines(unit, &table, &count) != 0)
        return any;
    VECTOR(Dwarf_Line *) rows = {0};
    Dwarf_Addr end = UINT64_MAX;
    for (size_t i = 0; i < count && address_of(dwarf_onesrcline(table, i)) <= end; i++) {
        Dwarf_Line *row = dwarf_onesrcline(table, i);
        if (address_of(row) == address_of(any) && !ends_sequence(row)) {
            vector_push(&rows, row);
        } else if (rows.count && ends_sequence(row)) {
            end = address_of(row);
            sequences++;
        }
    }
    size_t step = sequences && rows.count % sequences == 0 ? rows.count / sequences : rows.count;
    Dwarf_Line *best = NULL;
    for (size_t i = step; step && i <= rows.count; i += step) {
        Dwarf_Line *row = rows.items[i - 1];
        if ((Dwarf_Word)number_of(row) >= declared && (!best || number_of(row) < number_of(best)))
            best = row;
    }
    vector_free(&rows);
    return best ?: any;
}

struct frame debug_lines_at(Dwarf_Die *unit, uint64_t address, Dwarf_Die *folded_function)
{
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    if (!row)
        return (struct frame){0};
    if (folded_function)
        row = row_of_function(unit, row, folded_function);
    return (struct frame){.file = full_path(unit, dwarf_linesrc(row, NULL, NULL)),
                          .line = number_of(row)};
}

struct frame debug_lines_of_call(Dwarf_Die *unit, Dwarf_Die *call)
{
    struct frame frame = {0};
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &number) == 0)
        frame.line = number;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &number) == 0 &&
        dwarf_getsrcfiles(unit, &files, NULL) == 0)
        frame.file = full_path(unit, dwarf_filesrc(files, number, NULL, NULL));
    return frame;
}
