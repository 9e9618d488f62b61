#include "types/locals.h"

#include <dwarf.h>

#include "symbol/dwarf/die.h"
#include "types/dwarf_types.h"
#include "util/intern.h"

enum { DEEPEST = 64, CALLEE_SAVED = 1 << 3 | 1 << 6 | 0xf << 12 };

struct machine {
    struct peek *peek;
    const struct locals_frame *frame;
    uintptr_t base; /* What DW_OP_fbreg counts from, or 0. */
};

static bool read_register(const struct locals_frame *frame, uint64_t number, uintptr_t *value)
{
    if (number >= TARGET_REGISTERS || !(frame->known >> number & 1))
        return false;
    *value = frame->registers[number];
    return true;
}

/* The expressions that compilers write for pointers and frames: a start, and then steps that each
 * change it. The result is an address unless `*is_value`. */
static bool evaluate(const struct machine *machine, const Dwarf_Op *steps, size_t count,
                     uintptr_t *result, bool *is_value)
{
    *is_value = false;
    if (!count)
        return false;
    const unsigned first = steps->atom;
    if ((first >= DW_OP_reg0 && first <= DW_OP_reg31) || first == DW_OP_regx) {
        *is_value = true;
        return count == 1 &&
               read_register(machine->frame,
                             first == DW_OP_regx ? steps->number : first - DW_OP_reg0, result);
    }
    if (first == DW_OP_call_frame_cfa && machine->frame->end)
        *result = machine->frame->end;
    else if (first == DW_OP_fbreg && machine->base)
        *result = machine->base + steps->number;
    else if (first == DW_OP_bregx && read_register(machine->frame, steps->number, result))
        *result += steps->number2;
    else if (first >= DW_OP_breg0 && read_register(machine->frame, first - DW_OP_breg0, result))
        *result += steps->number;
    else
        return false;
    for (size_t i = 1; i < count; i++) {
        if (steps[i].atom == DW_OP_plus_uconst)
            *result += steps[i].number;
        else if (steps[i].atom == DW_OP_deref)
            *result = peek_word(machine->peek, *result);
        else if (steps[i].atom == DW_OP_stack_value)
            *is_value = true;
        else
            return false;
    }
    return true;
}

static void restore(const struct machine *machine, Dwarf_Frame *rule, int number,
                    struct locals_frame *caller)
{
    Dwarf_Op room[3], *steps;
    size_t count;
    bool is_value = true;
    uintptr_t value;
    if (dwarf_frame_register(rule, number, room, &steps, &count) != 0)
        return;
    if (count ? evaluate(machine, steps, count, &value, &is_value)
              : CALLEE_SAVED >> number & 1 && read_register(machine->frame, number, &value)) {
        caller->registers[number] = is_value ? value : peek_word(machine->peek, value);
        caller->known |= 1U << number;
    }
}

bool locals_unwind(struct peek *peek, Dwarf_CFI *rules, uintptr_t bias, struct locals_frame *frame,
                   struct locals_frame *caller)
{
    const struct machine machine = {peek, frame, 0};
    Dwarf_Frame *rule = NULL;
    Dwarf_Op *steps;
    size_t count;
    uintptr_t end;
    bool is_value, is_signal = false;
    *caller = (struct locals_frame){0};
    if (rules && dwarf_cfi_addrframe(rules, frame->pc - bias, &rule) == 0 &&
        dwarf_frame_cfa(rule, &steps, &count) == 0 &&
        evaluate(&machine, steps, count, &end, &is_value)) {
        frame->end = end;
        for (int number = 0; number < TARGET_REGISTERS; number++)
            restore(&machine, rule, number, caller);
        dwarf_frame_info(rule, NULL, NULL, &is_signal);
        caller->registers[TARGET_SP] = end;
        caller->known |= 1U << TARGET_SP;
        caller->pc = caller->registers[TARGET_PC] - !is_signal;
    }
    free(rule);
    return caller->registers[TARGET_PC] && (is_signal || frame->end > frame->registers[TARGET_SP]);
}

struct listing {
    struct types *types;
    struct machine machine;
    uintptr_t pc;
    struct local_list *locals;
};

static bool locate(const struct listing *listing, Dwarf_Die *entry, unsigned name,
                   uintptr_t *result, bool *is_value)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *steps;
    size_t count;
    return dwarf_getlocation_addr(dwarf_attr(entry, name, &attribute), listing->pc, &steps, &count,
                                  1) == 1 &&
           evaluate(&listing->machine, steps, count, result, is_value);
}

static void add_local(struct listing *listing, Dwarf_Die *entry)
{
    const char *name = dwarf_diename(entry);
    uintptr_t place;
    bool is_value;
    if (!name || *name == '_' || !locate(listing, entry, DW_AT_location, &place, &is_value))
        return;
    struct type *type = dwarf_types_of(listing->types, entry);
    if (type && dwarf_types_lay_out(listing->types, type)->slots.count &&
        (!is_value || type->size == sizeof(place)))
        vector_push(listing->locals,
                    {intern(name), type, is_value ? 0 : place, is_value ? place : 0});
}

static void list_scope(struct listing *listing, Dwarf_Die *scope, bool is_in_function, int depth)
{
    bool is_value;
    if (depth > DEEPEST)
        return;
    FOR_EACH_CHILD (entry, scope) {
        const int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
            if (is_in_function)
                add_local(listing, &entry);
        } else if (dwarf_haspc(&entry, listing->pc) == 1) {
            if (tag == DW_TAG_subprogram &&
                !locate(listing, &entry, DW_AT_frame_base, &listing->machine.base, &is_value))
                listing->machine.base = 0;
            list_scope(listing, &entry, true, depth + 1);
        } else if (tag == DW_TAG_namespace) {
            list_scope(listing, &entry, false, depth + 1);
        }
    }
}

void locals_list(struct types *types, struct peek *peek, Dwarf_Die *unit, uintptr_t bias,
                 const struct locals_frame *frame, struct local_list *locals)
{
    list_scope(&(struct listing){types, {peek, frame, 0}, frame->pc - bias, locals}, unit, false,
               0);
}
