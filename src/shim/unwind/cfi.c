#include "shim/unwind/cfi.h"

#include "shim/unwind/dwarf_reader.h"

#include <string.h>

enum {
    ENCODING_FORMAT = 0x0f,
    ENCODING_SIGNED = 0x08,
    ENCODING_BASE = 0x70,
    ENCODING_FROM_HERE = 0x10,
    ENCODING_INDEX_ENTRY = 0x3b, /* 4 signed bytes from the start of the index */
};

/* Call frame instructions. The first three keep an operand in their low six bits. */
enum {
    OP_ADVANCE = 0x40,
    OP_OFFSET = 0x80,
    OP_RESTORE = 0xc0,
    OP_NOP = 0x00,
    OP_SET_LOCATION,
    OP_ADVANCE_1,
    OP_ADVANCE_2,
    OP_ADVANCE_4,
    OP_OFFSET_EXTENDED,
    OP_RESTORE_EXTENDED,
    OP_UNDEFINED,
    OP_SAME,
    OP_REGISTER,
    OP_REMEMBER,
    OP_RECALL,
    OP_CFA,
    OP_CFA_REGISTER,
    OP_CFA_OFFSET,
    OP_CFA_EXPRESSION,
    OP_EXPRESSION,
    OP_OFFSET_SIGNED,
    OP_CFA_SIGNED,
    OP_CFA_OFFSET_SIGNED,
    OP_VALUE_OFFSET,
    OP_VALUE_OFFSET_SIGNED,
    OP_VALUE_EXPRESSION,
    OP_TOGGLE_SIGNING_WITH_PC = 0x2c,
    OP_TOGGLE_SIGNING,
    OP_ARGUMENTS_SIZE,
    OP_NEGATIVE_OFFSET,
};

struct program {
    struct cfi_frame *frame;
    uint64_t code_factor;
    int64_t data_factor;
    unsigned encoding, remembered;
    bool has_augmentation_data;
    uintptr_t location;
};

static uintptr_t read_pointer(struct dwarf_reader *reader, unsigned encoding)
{
    static const uint8_t SIZES[8] = {8, 0, 2, 4, 8};
    uintptr_t base = (encoding & ENCODING_BASE) == ENCODING_FROM_HERE ? (uintptr_t)reader->at : 0;
    unsigned size = SIZES[encoding & 7];
    if ((encoding & 7) > 4 || (encoding & ENCODING_BASE) > ENCODING_FROM_HERE)
        reader->failed = true;
    if (!size)
        return base + dwarf_reader_leb(reader, encoding & ENCODING_SIGNED);
    return base + (encoding & ENCODING_SIGNED ? (uint64_t)dwarf_reader_signed(reader, size)
                                              : dwarf_reader_unsigned(reader, size));
}

static struct dwarf_reader reader_at(const struct module *module, const uint8_t *at)
{
    const uint8_t *end = (const uint8_t *)module->record.end;
    bool is_inside = at && (uintptr_t)at >= module->record.start && at < end;
    return (struct dwarf_reader){is_inside ? at : end, end, !is_inside};
}

/* The body of the length-prefixed entry at `at`. */
static struct dwarf_reader open_entry(const struct module *module, const uint8_t *at)
{
    struct dwarf_reader reader = reader_at(module, at);
    return dwarf_reader_take(&reader, dwarf_reader_unsigned(&reader, 4));
}

/* The entry of the last function that starts at or before `address`, or NULL. */
static const uint8_t *search_index(const struct module *module, uintptr_t address)
{
    const uint8_t *index = module->frame_index;
    if (!index || index[0] != 1 || index[3] != ENCODING_INDEX_ENTRY)
        return NULL;
    struct dwarf_reader reader = reader_at(module, index + 4);
    read_pointer(&reader, index[1]);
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

/* Reads the head of a common entry (CIE), and leaves `reader` at its instructions. */
static bool read_common(struct dwarf_reader *reader, struct program *program)
{
    bool is_common = dwarf_reader_unsigned(reader, 4) == 0;
    uint64_t version = dwarf_reader_unsigned(reader, 1);
    const char *letters = (const char *)reader->at;
    while (dwarf_reader_unsigned(reader, 1))
        continue;
    if (reader->failed || !is_common || (version != 1 && version != 3) ||
        (letters[0] && letters[0] != 'z'))
        return false;
    program->code_factor = dwarf_reader_uleb(reader);
    program->data_factor = dwarf_reader_sleb(reader);
    program->frame->return_register = (unsigned)dwarf_reader_uleb(reader);
    program->frame->is_signal_frame = false;
    program->has_augmentation_data = letters[0];

    struct dwarf_reader data =
        dwarf_reader_take(reader, letters[0] ? dwarf_reader_uleb(reader) : 0);
    for (; *letters; letters++) {
        if (*letters == 'R')
            program->encoding = (unsigned)dwarf_reader_unsigned(&data, 1);
        else if (*letters == 'P')
            read_pointer(&data, dwarf_reader_unsigned(&data, 1) & ENCODING_FORMAT);
        else if (*letters == 'L')
            dwarf_reader_unsigned(&data, 1);
        else if (*letters == 'S')
            program->frame->is_signal_frame = true;
    }
    return !data.failed && program->frame->return_register < MACHINE_REGISTERS;
}

/* Vector registers have higher numbers, and never lead to a caller. */
static void set(struct cfi_row *row, uint64_t number, enum cfi_place place, int64_t operand)
{
    if (number < MACHINE_REGISTERS) {
        row->place[number] = (uint8_t)place;
        row->operand[number] = operand;
    }
}

static void restore(struct cfi_frame *frame, uint64_t number)
{
    if (number < MACHINE_REGISTERS)
        set(&frame->row, number, frame->initial.place[number], frame->initial.operand[number]);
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
    return (int64_t)(dwarf_reader_leb(reader, is_signed) * (uint64_t)program->data_factor);
}

/* The instructions whose first operand is a register. */
static bool run_register_instruction(struct dwarf_reader *reader, struct program *program,
                                     unsigned op)
{
    struct cfi_row *row = &program->frame->row;
    uint64_t number = dwarf_reader_uleb(reader);
    switch (op) {
    case OP_OFFSET_EXTENDED:
    case OP_OFFSET_SIGNED:
        set(row, number, CFI_AT_OFFSET, read_offset(reader, program, op == OP_OFFSET_SIGNED));
        return true;
    case OP_NEGATIVE_OFFSET:
        set(row, number, CFI_AT_OFFSET, -read_offset(reader, program, false));
        return true;
    case OP_VALUE_OFFSET:
    case OP_VALUE_OFFSET_SIGNED:
        set(row, number, CFI_IS_OFFSET, read_offset(reader, program, op == OP_VALUE_OFFSET_SIGNED));
        return true;
    case OP_RESTORE_EXTENDED:
        restore(program->frame, number);
        return true;
    case OP_UNDEFINED:
    case OP_SAME:
        set(row, number, op == OP_SAME ? CFI_SAME : CFI_UNDEFINED, 0);
        return true;
    case OP_REGISTER:
        set(row, number, CFI_IN_REGISTER, (int64_t)dwarf_reader_uleb(reader));
        return true;
    case OP_EXPRESSION:
    case OP_VALUE_EXPRESSION:
        set(row, number, op == OP_EXPRESSION ? CFI_AT_EXPRESSION : CFI_IS_EXPRESSION,
            (int64_t)skip_block(reader));
        return true;
    case OP_CFA:
    case OP_CFA_SIGNED:
    case OP_CFA_REGISTER:
        row->cfa_expression = NULL;
        row->cfa_register = number;
        if (op != OP_CFA_REGISTER)
            row->cfa_offset = op == OP_CFA ? (int64_t)dwarf_reader_uleb(reader)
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
    case OP_ADVANCE:
        program->location += operand * program->code_factor;
        return true;
    case OP_ADVANCE_1:
    case OP_ADVANCE_2:
    case OP_ADVANCE_4:
        program->location +=
            dwarf_reader_unsigned(reader, 1U << (op - OP_ADVANCE_1)) * program->code_factor;
        return true;
    case OP_SET_LOCATION:
        program->location = read_pointer(reader, program->encoding);
        return true;
    case OP_OFFSET:
        set(&frame->row, operand, CFI_AT_OFFSET, read_offset(reader, program, false));
        return true;
    case OP_RESTORE:
        restore(frame, operand);
        return true;
    case OP_REMEMBER:
        if (program->remembered == CFI_REMEMBERED_ROWS)
            return false;
        frame->remembered[program->remembered++] = frame->row;
        return true;
    case OP_RECALL:
        if (!program->remembered)
            return false;
        frame->row = frame->remembered[--program->remembered];
        return true;
    case OP_CFA_OFFSET:
        frame->row.cfa_offset = (int64_t)dwarf_reader_uleb(reader);
        return true;
    case OP_CFA_OFFSET_SIGNED:
        frame->row.cfa_offset = read_offset(reader, program, true);
        return true;
    case OP_CFA_EXPRESSION:
        frame->row.cfa_expression = skip_block(reader);
        return true;
    case OP_ARGUMENTS_SIZE:
        dwarf_reader_uleb(reader);
        return true;
    case OP_NOP:
    case OP_TOGGLE_SIGNING: /* every return address is stripped, signed or not */
    case OP_TOGGLE_SIGNING_WITH_PC:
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

bool cfi_find(const struct module *module, uintptr_t address, struct cfi_frame *frame)
{
    struct dwarf_reader entry = open_entry(module, search_index(module, address));
    const uint8_t *common_at = entry.at;
    common_at -= dwarf_reader_unsigned(&entry, 4);
    struct dwarf_reader common = open_entry(module, common_at);
    struct program program = {.frame = frame};
    if (entry.failed || !read_common(&common, &program))
        return false;

    frame->function = program.location = read_pointer(&entry, program.encoding);
    if (address - frame->function >= read_pointer(&entry, program.encoding & ENCODING_FORMAT))
        return false;
    if (program.has_augmentation_data)
        skip_block(&entry);

    memset(&frame->row, 0, sizeof frame->row);
    if (!run(&common, &program, address))
        return false;
    frame->initial = frame->row;
    return run(&entry, &program, address);
}
