#include "shim/stack/step.h"

#include "shim/stack/dwarf_reader.h"

#include <stddef.h>

/* The DWARF operations that compilers and hand-written assembly use in unwind rules. */
enum {
    DW_OP_deref = 0x06,
    DW_OP_const1u = 0x08,
    DW_OP_const8s = 0x0f,
    DW_OP_constu,
    DW_OP_consts,
    DW_OP_dup,
    DW_OP_drop,
    DW_OP_over,
    DW_OP_swap = 0x16,
    DW_OP_and = 0x1a,
    DW_OP_minus = 0x1c,
    DW_OP_mul = 0x1e,
    DW_OP_or = 0x21,
    DW_OP_plus,
    DW_OP_plus_uconst,
    DW_OP_shl,
    DW_OP_shr,
    DW_OP_xor = 0x27,
    DW_OP_eq = 0x29,
    DW_OP_ge,
    DW_OP_gt,
    DW_OP_le,
    DW_OP_lt,
    DW_OP_ne,
    DW_OP_lit0 = 0x30,
    DW_OP_lit31 = 0x4f,
    DW_OP_breg0 = 0x70,
    DW_OP_breg31 = 0x8f,
    DW_OP_nop = 0x96,
};

enum { STACK_SIZE = 8, LONGEST_LENGTH = 10 };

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
    case DW_OP_over:
        push(evaluation, left);
        push(evaluation, right);
        return left;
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
    if (op == DW_OP_constu || op == DW_OP_consts)
        return dwarf_reader_leb(reader, op == DW_OP_consts);
    if (op == DW_OP_plus_uconst)
        return pop(evaluation) + dwarf_reader_uleb(reader);
    if (op == DW_OP_deref)
        return read_memory(evaluation, pop(evaluation));
    if (op == DW_OP_dup) {
        uintptr_t top = pop(evaluation);
        push(evaluation, top);
        return top;
    }
    return combine(evaluation, op);
}

/* cfi_find has checked that the block lies within its entry. */
static uintptr_t evaluate(struct evaluation *evaluation, const uint8_t *block, uintptr_t cfa)
{
    struct dwarf_reader reader = {block, block + LONGEST_LENGTH, false};
    uint64_t length = dwarf_reader_uleb(&reader);
    reader.end = reader.at + length;
    evaluation->depth = 0;
    push(evaluation, cfa);
    while (dwarf_reader_more(&reader) && evaluation->result == STEP_DONE) {
        unsigned op = (unsigned)dwarf_reader_unsigned(&reader, 1);
        if (op == DW_OP_drop)
            pop(evaluation);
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
