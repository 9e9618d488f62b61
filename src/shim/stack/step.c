#include "shim/stack/step.h"

#include "shim/stack/dwarf_reader.h"

#include <stddef.h>

/* The DWARF operations that unwind rules may use. */
enum {
    DW_OP_addr = 0x03,
    DW_OP_deref = 0x06,
    DW_OP_const1u = 0x08,
    DW_OP_const8s = 0x0f,
    DW_OP_constu,
    DW_OP_consts,
    DW_OP_dup,
    DW_OP_drop,
    DW_OP_over,
    DW_OP_pick,
    DW_OP_swap,
    DW_OP_rot,
    DW_OP_abs = 0x19,
    DW_OP_and,
    DW_OP_div,
    DW_OP_minus,
    DW_OP_mod,
    DW_OP_mul,
    DW_OP_neg,
    DW_OP_not,
    DW_OP_or,
    DW_OP_plus,
    DW_OP_plus_uconst,
    DW_OP_shl,
    DW_OP_shr,
    DW_OP_shra,
    DW_OP_xor,
    DW_OP_bra,
    DW_OP_eq,
    DW_OP_ge,
    DW_OP_gt,
    DW_OP_le,
    DW_OP_lt,
    DW_OP_ne,
    DW_OP_skip,
    DW_OP_lit0,
    DW_OP_lit31 = 0x4f,
    DW_OP_reg0,
    DW_OP_reg31 = 0x6f,
    DW_OP_breg0,
    DW_OP_breg31 = 0x8f,
    DW_OP_regx,
    DW_OP_bregx = 0x92,
    DW_OP_deref_size = 0x94,
    DW_OP_nop = 0x96,
};

enum { STACK_SIZE = 16, LONGEST_LENGTH = 10, MOST_OPERATIONS = 10000 /* a branch may loop */ };

struct evaluation {
    const struct machine_state *state;
    struct stack_view *view;
    enum step_result result;
    unsigned depth;
    uintptr_t stack[STACK_SIZE];
};

static uintptr_t fail(struct evaluation *evaluation, enum step_result why)
{
    if (evaluation->result == STEP_DONE)
        evaluation->result = why;
    return 0;
}

static void push(struct evaluation *evaluation, uintptr_t value)
{
    if (evaluation->depth == STACK_SIZE)
        fail(evaluation, STEP_FAILED);
    else
        evaluation->stack[evaluation->depth++] = value;
}

static uintptr_t pop(struct evaluation *evaluation)
{
    return evaluation->depth ? evaluation->stack[--evaluation->depth]
                             : fail(evaluation, STEP_FAILED);
}

static uintptr_t read_register(struct evaluation *evaluation, uint64_t number)
{
    if (number == MACHINE_VECTOR_GRANULES && machine_vector_granules())
        return machine_vector_granules();
    if (number >= MACHINE_REGISTERS)
        return fail(evaluation, STEP_FAILED);
    if (!(evaluation->state->known & MACHINE_BIT(number)))
        return fail(evaluation, STEP_NEEDS_REGISTER);
    return evaluation->state->value[number];
}

static uintptr_t read_memory(struct evaluation *evaluation, uintptr_t address)
{
    uintptr_t word;
    if (evaluation->result != STEP_DONE || !stack_view_read(evaluation->view, address, &word))
        return fail(evaluation, STEP_FAILED);
    return word;
}

/* Reads the aligned words that hold the bytes. */
static uintptr_t read_bytes(struct evaluation *evaluation, uintptr_t address, uint64_t size)
{
    const unsigned WORD = sizeof address, skipped = address % WORD;
    uintptr_t value = read_memory(evaluation, address - skipped) >> 8 * skipped;
    if (skipped && skipped + size > WORD)
        value |= read_memory(evaluation, address - skipped + WORD) << 8 * (WORD - skipped);
    return size < WORD ? value & ((1UL << 8 * size) - 1) : value;
}

static uintptr_t pick(struct evaluation *evaluation, uint64_t below_top)
{
    return below_top < evaluation->depth ? evaluation->stack[evaluation->depth - 1 - below_top]
                                         : fail(evaluation, STEP_FAILED);
}

static uintptr_t rotate(struct evaluation *evaluation, uintptr_t second, uintptr_t top)
{
    uintptr_t third = pop(evaluation);
    push(evaluation, top);
    push(evaluation, third);
    return second;
}

static uintptr_t divide(struct evaluation *evaluation, uintptr_t left, uintptr_t right)
{
    if (!right)
        return fail(evaluation, STEP_FAILED);
    return right == UINTPTR_MAX ? -left : (uintptr_t)((intptr_t)left / (intptr_t)right);
}

static uintptr_t combine(struct evaluation *evaluation, unsigned op)
{
    uintptr_t right = pop(evaluation), left = pop(evaluation);
    switch (op) {
    case DW_OP_and:
        return left & right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_or:
        return left | right;
    case DW_OP_plus:
        return left + right;
    case DW_OP_shl:
        return left << (right & 63);
    case DW_OP_shr:
        return left >> (right & 63);
    case DW_OP_shra:
        return (uintptr_t)((intptr_t)left >> (right & 63));
    case DW_OP_div:
        return divide(evaluation, left, right);
    case DW_OP_mod:
        return right ? left % right : fail(evaluation, STEP_FAILED);
    case DW_OP_xor:
        return left ^ right;
    case DW_OP_eq:
        return left == right;
    case DW_OP_ge:
        return (intptr_t)left >= (intptr_t)right;
    case DW_OP_gt:
        return (intptr_t)left > (intptr_t)right;
    case DW_OP_le:
        return (intptr_t)left <= (intptr_t)right;
    case DW_OP_lt:
        return (intptr_t)left < (intptr_t)right;
    case DW_OP_ne:
        return left != right;
    case DW_OP_swap:
        push(evaluation, right);
        return left;
    case DW_OP_rot:
        return rotate(evaluation, left, right);
    default:
        return fail(evaluation, STEP_FAILED);
    }
}

/* Runs an operation that leaves a new value on top, and returns that value. */
static uintptr_t produce(struct evaluation *evaluation, struct dwarf_reader *reader, unsigned op)
{
    if (op >= DW_OP_lit0 && op <= DW_OP_lit31)
        return op - DW_OP_lit0;
    if (op >= DW_OP_breg0 && op <= DW_OP_breg31)
        return read_register(evaluation, op - DW_OP_breg0) + (uintptr_t)dwarf_reader_sleb(reader);
    if (op >= DW_OP_const1u && op <= DW_OP_const8s) {
        unsigned size = 1U << (op - DW_OP_const1u) / 2;
        return op & 1 ? (uintptr_t)dwarf_reader_signed(reader, size)
                      : dwarf_reader_unsigned(reader, size);
    }
    if (op >= DW_OP_reg0 && op <= DW_OP_reg31)
        return read_register(evaluation, op - DW_OP_reg0);
    uintptr_t value;
    switch (op) {
    case DW_OP_addr:
        return dwarf_reader_unsigned(reader, sizeof value);
    case DW_OP_constu:
    case DW_OP_consts:
        return dwarf_reader_leb(reader, op == DW_OP_consts);
    case DW_OP_regx:
    case DW_OP_bregx:
        value = read_register(evaluation, dwarf_reader_uleb(reader));
        return op == DW_OP_regx ? value : value + (uintptr_t)dwarf_reader_sleb(reader);
    case DW_OP_plus_uconst:
        return pop(evaluation) + dwarf_reader_uleb(reader);
    case DW_OP_deref:
        return read_bytes(evaluation, pop(evaluation), sizeof value);
    case DW_OP_deref_size:
        return read_bytes(evaluation, pop(evaluation), dwarf_reader_unsigned(reader, 1));
    case DW_OP_dup:
    case DW_OP_over:
        return pick(evaluation, op == DW_OP_over);
    case DW_OP_pick:
        return pick(evaluation, dwarf_reader_unsigned(reader, 1));
    case DW_OP_abs:
    case DW_OP_neg:
        value = pop(evaluation);
        return op == DW_OP_neg || (intptr_t)value < 0 ? -value : value;
    case DW_OP_not:
        return ~pop(evaluation);
    default:
        return combine(evaluation, op);
    }
}

static void branch(struct dwarf_reader *reader, const uint8_t *start, bool is_taken)
{
    int64_t offset = dwarf_reader_signed(reader, 2);
    if (is_taken && offset >= start - reader->at && offset <= reader->end - reader->at)
        reader->at += offset;
    else
        reader->failed |= is_taken;
}

/* cfi_read has checked that the block lies within its entry. */
static uintptr_t evaluate(struct evaluation *evaluation, const uint8_t *block, uintptr_t cfa)
{
    struct dwarf_reader reader = {block, block + LONGEST_LENGTH, false};
    uint64_t length = dwarf_reader_uleb(&reader);
    reader.end = reader.at + length;
    evaluation->depth = 0;
    push(evaluation, cfa);
    const uint8_t *start = reader.at;
    for (int left = MOST_OPERATIONS;
         dwarf_reader_more(&reader) && evaluation->result == STEP_DONE;) {
        reader.failed = !left--;
        unsigned op = (unsigned)dwarf_reader_unsigned(&reader, 1);
        if (op == DW_OP_drop)
            pop(evaluation);
        else if (op == DW_OP_skip || op == DW_OP_bra)
            branch(&reader, start, op == DW_OP_skip || pop(evaluation));
        else if (op != DW_OP_nop)
            push(evaluation, produce(evaluation, &reader, op));
    }
    return reader.failed ? fail(evaluation, STEP_FAILED) : pop(evaluation);
}

static uintptr_t recover(struct evaluation *evaluation, const struct cfi_row *row, unsigned number,
                         uintptr_t cfa)
{
    int64_t operand = row->operand[number];
    switch (row->rule[number]) {
    case CFI_SAME_VALUE:
        return number == MACHINE_SP ? cfa : read_register(evaluation, number);
    case CFI_OFFSET:
        return read_memory(evaluation, cfa + (uintptr_t)operand);
    case CFI_VAL_OFFSET:
        return cfa + (uintptr_t)operand;
    case CFI_REGISTER:
        return read_register(evaluation, (uint64_t)operand);
    case CFI_EXPRESSION:
        return read_memory(evaluation, evaluate(evaluation, (const uint8_t *)operand, cfa));
    case CFI_VAL_EXPRESSION:
        return evaluate(evaluation, (const uint8_t *)operand, cfa);
    default:
        return fail(evaluation, STEP_FAILED);
    }
}

enum step_result step_by_cfi(const struct cfi_frame *frame, struct stack_view *view,
                             const struct machine_state *callee, struct machine_state *caller)
{
    const struct cfi_row *row = &frame->row;
    struct evaluation evaluation = {.state = callee, .view = view};
    uintptr_t cfa = row->cfa_expression ? evaluate(&evaluation, row->cfa_expression, 0)
                                        : read_register(&evaluation, row->cfa_register) +
                                              (uintptr_t)row->cfa_offset;
    uintptr_t pc = recover(&evaluation, row, frame->return_register, cfa);
    uintptr_t sp = recover(&evaluation, row, MACHINE_SP, cfa);
    if (evaluation.result != STEP_DONE)
        return evaluation.result;

    caller->known = 0;
    for (unsigned number = 0; number < MACHINE_REGISTERS; number++) {
        evaluation.result = STEP_DONE;
        caller->value[number] = recover(&evaluation, row, number, cfa);
        caller->known |= evaluation.result == STEP_DONE ? MACHINE_BIT(number) : 0;
    }
    caller->value[MACHINE_PC] = machine_strip(pc);
    caller->value[MACHINE_SP] = sp;
    caller->known |= MACHINE_BIT(MACHINE_PC) | MACHINE_BIT(MACHINE_SP);
    return STEP_DONE;
}

enum step_result step_by_signal_context(struct stack_view *view, const struct machine_state *callee,
                                        struct machine_state *caller)
{
    for (int number = 0; number < MACHINE_REGISTERS; number++)
        if (!stack_view_read(view, machine_signal_slot(callee->value[MACHINE_SP], number),
                             &caller->value[number]))
            return STEP_FAILED;
    caller->known = MACHINE_BIT(MACHINE_REGISTERS) - 1;
    return STEP_DONE;
}
