#include "shim/unwind/step.h"

#include "shim/unwind/dwarf_reader.h"

#include <stddef.h>

/* The DWARF operations that compilers and hand-written assembly use in unwind rules. */
enum {
    OP_DEREF = 0x06,
    OP_CONST_1U = 0x08,
    OP_CONST_8S = 0x0f,
    OP_CONST_U,
    OP_CONST_S,
    OP_DUP,
    OP_DROP,
    OP_OVER,
    OP_SWAP = 0x16,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_MULTIPLY = 0x1e,
    OP_OR = 0x21,
    OP_PLUS,
    OP_PLUS_CONST,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    OP_XOR = 0x27,
    OP_EQUAL = 0x29,
    OP_AT_LEAST,
    OP_GREATER,
    OP_AT_MOST,
    OP_LESS,
    OP_NOT_EQUAL,
    OP_LITERAL_0 = 0x30,
    OP_LITERAL_31 = 0x4f,
    OP_REGISTER_0 = 0x70,
    OP_REGISTER_31 = 0x8f,
    OP_NOP = 0x96,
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
    case OP_AND:
        return left & right;
    case OP_MINUS:
        return left - right;
    case OP_MULTIPLY:
        return left * right;
    case OP_OR:
        return left | right;
    case OP_PLUS:
        return left + right;
    case OP_SHIFT_LEFT:
        return left << (right & 63);
    case OP_SHIFT_RIGHT:
        return left >> (right & 63);
    case OP_XOR:
        return left ^ right;
    case OP_EQUAL:
        return left == right;
    case OP_AT_LEAST:
        return (intptr_t)left >= (intptr_t)right;
    case OP_GREATER:
        return (intptr_t)left > (intptr_t)right;
    case OP_AT_MOST:
        return (intptr_t)left <= (intptr_t)right;
    case OP_LESS:
        return (intptr_t)left < (intptr_t)right;
    case OP_NOT_EQUAL:
        return left != right;
    case OP_SWAP:
        push(evaluation, right);
        return left;
    case OP_OVER:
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
    if (op >= OP_LITERAL_0 && op <= OP_LITERAL_31)
        return op - OP_LITERAL_0;
    if (op >= OP_REGISTER_0 && op <= OP_REGISTER_31)
        return read_register(evaluation, op - OP_REGISTER_0) + (uintptr_t)dwarf_reader_sleb(reader);
    if (op >= OP_CONST_1U && op <= OP_CONST_8S) {
        unsigned size = 1U << (op - OP_CONST_1U) / 2;
        return op & 1 ? (uintptr_t)dwarf_reader_signed(reader, size)
                      : dwarf_reader_unsigned(reader, size);
    }
    if (op == OP_CONST_U || op == OP_CONST_S)
        return dwarf_reader_leb(reader, op == OP_CONST_S);
    if (op == OP_PLUS_CONST)
        return pop(evaluation) + dwarf_reader_uleb(reader);
    if (op == OP_DEREF)
        return read_memory(evaluation, pop(evaluation));
    if (op == OP_DUP) {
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
        if (op == OP_DROP)
            pop(evaluation);
        else if (op != OP_NOP)
            push(evaluation, produce(evaluation, &reader, op));
    }
    return reader.failed ? fail(evaluation, STEP_FAILED) : pop(evaluation);
}

static uintptr_t recover(struct evaluation *evaluation, const struct cfi_row *row, unsigned number,
                         uintptr_t cfa)
{
    int64_t operand = row->operand[number];
    switch (row->place[number]) {
    case CFI_SAME:
        return number == MACHINE_SP ? cfa : read_register(evaluation, number);
    case CFI_AT_OFFSET:
        return read_memory(evaluation, cfa + (uintptr_t)operand);
    case CFI_IS_OFFSET:
        return cfa + (uintptr_t)operand;
    case CFI_IN_REGISTER:
        return read_register(evaluation, (uint64_t)operand);
    case CFI_AT_EXPRESSION:
        return read_memory(evaluation, evaluate(evaluation, (const uint8_t *)operand, cfa));
    case CFI_IS_EXPRESSION:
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
