#include "shim/stack/cfi.h"

#include "shim/base/tuning.h"
#include "shim/stack/dwarf_reader.h"

#include <string.h>

enum {
    ENCODING_FORMAT = 0x0f,
    DW_EH_PE_signed = 0x08,
    ENCODING_APPLICATION = 0x70,
    DW_EH_PE_pcrel = 0x10,
    DW_EH_PE_omit = 0xff,
    TABLE_ENCODING = 0x3b, /* DW_EH_PE_datarel | DW_EH_PE_sdata4 */
};

/* Call frame instructions. The first three keep an operand in their low six bits. */
enum {
    DW_CFA_advance_loc = 0x40,
    DW_CFA_offset = 0x80,
    DW_CFA_restore = 0xc0,
    DW_CFA_nop = 0x00,
    DW_CFA_set_loc,
    DW_CFA_advance_loc1,
    DW_CFA_advance_loc2,
    DW_CFA_advance_loc4,
    DW_CFA_offset_extended,
    DW_CFA_restore_extended,
    DW_CFA_undefined,
    DW_CFA_same_value,
    DW_CFA_register,
    DW_CFA_remember_state,
    DW_CFA_restore_state,
    DW_CFA_def_cfa,
    DW_CFA_def_cfa_register,
    DW_CFA_def_cfa_offset,
    DW_CFA_def_cfa_expression,
    DW_CFA_expression,
    DW_CFA_offset_extended_sf,
    DW_CFA_def_cfa_sf,
    DW_CFA_def_cfa_offset_sf,
    DW_CFA_val_offset,
    DW_CFA_val_offset_sf,
    DW_CFA_val_expression,
    DW_CFA_AARCH64_negate_ra_state_with_pc = 0x2c,
    DW_CFA_AARCH64_negate_ra_state,
    DW_CFA_GNU_args_size,
    DW_CFA_GNU_negative_offset_extended,
};

struct program {
    struct cfi_frame *frame;
    uint64_t code_alignment;
    int64_t data_alignment;
    unsigned encoding, remembered, return_register;
    bool has_augmentation_data, is_signal_frame;
    uintptr_t location;
};

static uintptr_t read_pointer(struct dwarf_reader *reader, unsigned encoding)
{
    static const uint8_t SIZES[8] = {8, 0, 2, 4, 8};
    uintptr_t base =
        (encoding & ENCODING_APPLICATION) == DW_EH_PE_pcrel ? (uintptr_t)reader->at : 0;
    unsigned size = SIZES[encoding & 7];
    if ((encoding & 7) > 4 || (encoding & ENCODING_APPLICATION) > DW_EH_PE_pcrel)
        reader->failed = true;
    if (!size)
        return base + dwarf_reader_leb(reader, encoding & DW_EH_PE_signed);
    return base + (encoding & DW_EH_PE_signed ? (uint64_t)dwarf_reader_signed(reader, size)
                                              : dwarf_reader_unsigned(reader, size));
}

/* With no module, the tables are a JIT compiler's, which we trust as the C++ runtime does. */
static struct dwarf_reader reader_at(const struct module *module, const uint8_t *at)
{
    const uint8_t *end = (const uint8_t *)(module ? module->record.end : INTPTR_MAX);
    bool is_inside = at && (!module || (uintptr_t)at >= module->record.start) && at < end;
    return (struct dwarf_reader){is_inside ? at : end, end, !is_inside};
}

/* A CIE or an FDE. */
struct entry {
    struct dwarf_reader body; /* what follows its id */
    const uint8_t *cie;       /* NULL if it is one itself */
};

/* The body has failed at the terminator. */
static struct entry open_entry(const struct module *module, const uint8_t *at)
{
    struct dwarf_reader reader = reader_at(module, at);
    uint64_t length = dwarf_reader_unsigned(&reader, 4);
    bool is_long = length == UINT32_MAX;
    struct entry entry = {
        dwarf_reader_take(&reader, is_long ? dwarf_reader_unsigned(&reader, 8) : length), NULL};
    const uint8_t *id_at = entry.body.at;
    uint64_t id = dwarf_reader_unsigned(&entry.body, 4);
    entry.cie = id ? id_at - id : NULL;
    /* Producers differ on whether a long entry's id is long too. Nothing else can be zero here. */
    struct dwarf_reader ahead = entry.body;
    if (is_long && dwarf_reader_unsigned(&ahead, 4) == 0)
        entry.body = ahead;
    return entry;
}

/* Reads the head of a CIE, and leaves `reader` at its instructions. */
static bool read_cie(struct dwarf_reader *reader, struct program *program)
{
    uint64_t version = dwarf_reader_unsigned(reader, 1);
    const char *augmentation = (const char *)reader->at;
    while (dwarf_reader_unsigned(reader, 1))
        continue;
    if (reader->failed || (version != 1 && version != 3) ||
        (augmentation[0] && augmentation[0] != 'z'))
        return false;
    program->code_alignment = dwarf_reader_uleb(reader);
    program->data_alignment = dwarf_reader_sleb(reader);
    program->return_register = (unsigned)dwarf_reader_uleb(reader);
    program->has_augmentation_data = augmentation[0];

    struct dwarf_reader data =
        dwarf_reader_take(reader, augmentation[0] ? dwarf_reader_uleb(reader) : 0);
    for (; *augmentation; augmentation++) {
        if (*augmentation == 'R')
            program->encoding = (unsigned)dwarf_reader_unsigned(&data, 1);
        else if (*augmentation == 'P')
            read_pointer(&data, dwarf_reader_unsigned(&data, 1) & ENCODING_FORMAT);
        else if (*augmentation == 'L')
            dwarf_reader_unsigned(&data, 1);
        else if (*augmentation == 'S')
            program->is_signal_frame = true;
    }
    return !data.failed && program->return_register < MACHINE_REGISTERS;
}

/* Vector registers have higher numbers, and never lead to a caller. */
static void set(struct cfi_row *row, uint64_t number, enum cfi_register_rule rule, int64_t operand)
{
    if (number < MACHINE_REGISTERS) {
        row->rule[number] = (uint8_t)rule;
        row->operand[number] = operand;
    }
}

static void restore(struct cfi_frame *frame, uint64_t number)
{
    if (number < MACHINE_REGISTERS)
        set(&frame->row, number, frame->initial.rule[number], frame->initial.operand[number]);
}

static const uint8_t *skip_block(struct dwarf_reader *reader)
{
    const uint8_t *block = reader->at;
    dwarf_reader_take(reader, dwarf_reader_uleb(reader));
    return block;
}

static int64_t read_offset(struct dwarf_reader *reader, const struct program *program,
                           bool is_signed)
{
    return (int64_t)(dwarf_reader_leb(reader, is_signed) * (uint64_t)program->data_alignment);
}

/* The instructions whose first operand is a register. */
static bool run_register_instruction(struct dwarf_reader *reader, struct program *program,
                                     unsigned op)
{
    struct cfi_row *row = &program->frame->row;
    uint64_t number = dwarf_reader_uleb(reader);
    switch (op) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        set(row, number, CFI_OFFSET, read_offset(reader, program, op == DW_CFA_offset_extended_sf));
        return true;
    case DW_CFA_GNU_negative_offset_extended:
        set(row, number, CFI_OFFSET, -read_offset(reader, program, false));
        return true;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        set(row, number, CFI_VAL_OFFSET, read_offset(reader, program, op == DW_CFA_val_offset_sf));
        return true;
    case DW_CFA_restore_extended:
        restore(program->frame, number);
        return true;
    case DW_CFA_undefined:
    case DW_CFA_same_value:
        set(row, number, op == DW_CFA_same_value ? CFI_SAME_VALUE : CFI_UNDEFINED, 0);
        return true;
    case DW_CFA_register:
        set(row, number, CFI_REGISTER, (int64_t)dwarf_reader_uleb(reader));
        return true;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        set(row, number, op == DW_CFA_expression ? CFI_EXPRESSION : CFI_VAL_EXPRESSION,
            (int64_t)skip_block(reader));
        return true;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
        row->cfa_expression = NULL;
        row->cfa_register = number;
        if (op != DW_CFA_def_cfa_register)
            row->cfa_offset = op == DW_CFA_def_cfa ? (int64_t)dwarf_reader_uleb(reader)
                                                   : read_offset(reader, program, true);
        return true;
    default:
        return false;
    }
}

static bool run_instruction(struct dwarf_reader *reader, struct program *program)
{
    struct cfi_frame *frame = program->frame;
    unsigned op = (unsigned)dwarf_reader_unsigned(reader, 1), operand = op & 0x3f;
    switch (op & 0xc0 ? op & 0xc0 : op) {
    case DW_CFA_advance_loc:
        program->location += operand * program->code_alignment;
        return true;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        program->location += dwarf_reader_unsigned(reader, 1U << (op - DW_CFA_advance_loc1)) *
                             program->code_alignment;
        return true;
    case DW_CFA_set_loc:
        program->location = read_pointer(reader, program->encoding);
        return true;
    case DW_CFA_offset:
        set(&frame->row, operand, CFI_OFFSET, read_offset(reader, program, false));
        return true;
    case DW_CFA_restore:
        restore(frame, operand);
        return true;
    case DW_CFA_remember_state:
        if (program->remembered == CFI_REMEMBERED_ROWS)
            return false;
        frame->remembered[program->remembered++] = frame->row;
        return true;
    case DW_CFA_restore_state:
        if (!program->remembered)
            return false;
        frame->row = frame->remembered[--program->remembered];
        return true;
    case DW_CFA_def_cfa_offset:
        frame->row.cfa_offset = (int64_t)dwarf_reader_uleb(reader);
        return true;
    case DW_CFA_def_cfa_offset_sf:
        frame->row.cfa_offset = read_offset(reader, program, true);
        return true;
    case DW_CFA_def_cfa_expression:
        frame->row.cfa_expression = skip_block(reader);
        return true;
    case DW_CFA_GNU_args_size:
        dwarf_reader_uleb(reader);
        return true;
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: /* every return address is stripped, signed or not */
    case DW_CFA_AARCH64_negate_ra_state_with_pc:
        return true;
    default:
        return run_register_instruction(reader, program, op);
    }
}

static bool run(struct dwarf_reader *reader, struct program *program, uintptr_t address)
{
    while (dwarf_reader_more(reader) && program->location <= address)
        if (!run_instruction(reader, program))
            return false;
    return !reader->failed;
}

/* Reads the heads of an FDE and its CIE, and leaves both readers at their instructions. */
static bool read_fde(const struct module *module, struct entry *fde, struct dwarf_reader *cie,
                     struct program *program, struct cfi_function *function)
{
    struct entry parent = open_entry(module, fde->cie);
    *cie = parent.body;
    if (fde->body.failed || parent.cie || !read_cie(cie, program))
        return false;
    function->start = read_pointer(&fde->body, program->encoding);
    function->end = function->start + read_pointer(&fde->body, program->encoding & ENCODING_FORMAT);
    if (program->has_augmentation_data)
        skip_block(&fde->body);
    return !fde->body.failed && function->start < function->end;
}

bool cfi_next_function(const struct module *module, const uint8_t **at,
                       struct cfi_function *function)
{
    for (;;) {
        struct entry entry = open_entry(module, *at);
        if (entry.body.failed)
            return false;
        function->fde = *at;
        *at = entry.body.end;
        struct dwarf_reader cie;
        if (entry.cie && read_fde(module, &entry, &cie, &(struct program){0}, function))
            return true;
    }
}

static RARE const uint8_t *search_section(const struct module *module, const uint8_t *at,
                                          const uint8_t *end, uintptr_t address)
{
    struct cfi_function function;
    while ((!end || at < end) && cfi_next_function(module, &at, &function))
        if (address >= function.start && address < function.end)
            return function.fde;
    return NULL;
}

INLINING const uint8_t *cfi_find_fde(const struct module *module, uintptr_t address)
{
    const uint8_t *index = module->eh_frame_hdr;
    if (!index || index[0] != 1 || index[1] == DW_EH_PE_omit)
        return search_section(module, module->eh_frame, module->eh_frame_end, address);
    struct dwarf_reader reader = reader_at(module, index + 4);
    const uint8_t *section = (const uint8_t *)read_pointer(&reader, index[1]);
    if (index[2] == DW_EH_PE_omit || index[3] != TABLE_ENCODING)
        return search_section(module, reader.failed ? NULL : section, NULL, address);

    uint32_t count = (uint32_t)read_pointer(&reader, index[2]);
    const struct {
        int32_t function, entry;
    } *table = (const void *)dwarf_reader_take(&reader, count * sizeof *table).at;
    if (reader.failed || !count)
        return NULL;
    const int64_t wanted = (int64_t)(address - (uintptr_t)index);
    while (count > 1) {
        uint32_t half = count / 2;
        table += table[half].function <= wanted ? half : 0;
        count -= half;
    }
    return index + table->entry;
}

INLINING bool cfi_read(const struct module *module, const uint8_t *fde_at, uintptr_t address,
                       struct cfi_frame *frame)
{
    struct entry fde = open_entry(module, fde_at);
    struct dwarf_reader cie;
    struct program program = {.frame = frame};
    struct cfi_function function;
    if (!read_fde(module, &fde, &cie, &program, &function) || address < function.start ||
        address >= function.end)
        return false;
    frame->function = program.location = function.start;
    frame->return_register = program.return_register;
    frame->is_signal_frame = program.is_signal_frame;

    memset(&frame->row, 0, sizeof frame->row);
    if (!run(&cie, &program, address))
        return false;
    frame->initial = frame->row;
    return run(&fde.body, &program, address);
}
