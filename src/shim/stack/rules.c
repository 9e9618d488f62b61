#include "shim/stack/rules.h"

#include "shim/loader/archive.h"
#include "shim/loader/next.h"
#include "shim/stack/generated_code.h"
#include "shim/stack/musl_frames.h"

#include <stddef.h>

struct rules_entry rules_cache[1 << RULES_SET_BITS][RULES_WAYS] __attribute__((aligned(64)));

/* The words in `bytes`, if that is a whole, positive number below 2^bits; otherwise 0. */
static uint16_t words_in(int64_t bytes, int bits)
{
    return bytes > 0 && bytes % 8 == 0 && bytes / 8 < 1 << bits ? (uint16_t)(bytes / 8) : 0;
}

static uint16_t slot_of(const struct cfi_row *row, unsigned number, int bits)
{
    return row->rule[number] == CFI_OFFSET ? words_in(-row->operand[number], bits) : 0;
}

static union rule reduce(const struct cfi_frame *frame)
{
    const struct cfi_row *row = &frame->row;
    if (row->rule[frame->return_register] == CFI_UNDEFINED)
        return (union rule){.kind = RULE_OUTERMOST};
    union rule rule = {.size = words_in(row->cfa_offset, 16),
                       .fp_slot = slot_of(row, MACHINE_FP, 16),
                       .pc_slot = slot_of(row, frame->return_register, 13),
                       .kind = row->cfa_register == MACHINE_SP ? RULE_FROM_SP : RULE_FROM_FP,
                       .is_signal = frame->is_signal_frame};
    if (rule.is_signal || row->cfa_expression || !rule.size || !rule.pc_slot ||
        (row->cfa_register != MACHINE_SP && row->cfa_register != MACHINE_FP) ||
        (!rule.fp_slot && row->rule[MACHINE_FP] != CFI_SAME_VALUE) ||
        row->rule[MACHINE_SP] != CFI_SAME_VALUE ||
        (rule.kind == RULE_FROM_SP && (rule.pc_slot > rule.size || rule.fp_slot > rule.size)))
        rule.kind = RULE_GENERAL;
    return rule;
}

static union rule rule_in_musl(uintptr_t pc, union rule guess)
{
    const struct musl_frame frame = musl_frames_find(pc);
    if (frame.size)
        return (union rule){
            .size = frame.size, .fp_slot = frame.fp_slot, .pc_slot = 1, .kind = RULE_FROM_SP};
    return frame.is_outermost ? (union rule){.kind = RULE_OUTERMOST} : guess;
}

static bool is_operator_new(const struct module *module, uintptr_t function)
{
    for (int i = 0; i < OPERATOR_NEW_COUNT; i++)
        if ((uintptr_t)module->operators_new[i] == function)
            return true;
    return false;
}

/* JIT code is asked about on every walk, so it must not cost a system call. The only signal return
 * outside any module is the one that an AArch64 emulator puts at the start of a page. */
static bool returns_from_signal(uintptr_t pc, const struct module *module, bool has_cfi,
                                const struct cfi_frame *frame)
{
    if (!module)
        return !has_cfi && pc % 4096 == 0 && machine_is_signal_return(pc);
#ifdef __aarch64__
    /* Where the vDSO has rules for it, they restore only the frame record. */
    has_cfi = has_cfi && !frame->is_signal_frame;
#endif
    (void)frame;
    return !has_cfi && machine_is_signal_return(pc);
}

static void store(struct rules_entry *entry, uint64_t check, uint64_t bits)
{
    __atomic_store_n(&entry->check, check, __ATOMIC_RELAXED);
    __atomic_store_n(&entry->bits, bits, __ATOMIC_RELEASE);
}

bool rules_read_cfi(uint32_t module, uintptr_t address, struct cfi_frame *frame)
{
    const struct module *found = module ? modules_at(module) : NULL;
    const uint8_t *fde = found ? cfi_find_fde(found, address) : generated_code_find(address);
    return fde && cfi_read(found, fde, address, frame);
}

uint64_t rules_make(uintptr_t pc, struct cfi_frame *scratch)
{
    /* A call may be a function's last instruction, so look at the byte before the return. */
    uint32_t id = modules_find(pc - 1);
    const struct module *module = id ? modules_at(id) : NULL;
    bool has_cfi = rules_read_cfi(id, pc - 1, scratch);

    union rule rule = {.size = 2, .fp_slot = 2, .pc_slot = 1, .kind = RULE_GUESS};
    if (returns_from_signal(pc, module, has_cfi, scratch))
        rule = (union rule){.kind = RULE_SIGNAL_CONTEXT, .is_signal = true};
    else if (has_cfi)
        rule = reduce(scratch);
    else if (module && machine_returns_to_init(pc))
        rule = (union rule){.size = 2, .pc_slot = 1, .kind = RULE_FROM_SP};
    else if (module && next.musl.dynamic && module->dynamic == next.musl.dynamic)
        rule = rule_in_musl(pc, rule);
    else if (module && module->is_loader) /* its entry point, below every constructor */
        rule.kind = RULE_OUTERMOST;
    if (!module)
        return rule.bits; /* not kept: nothing would tell us when a library takes the address */
    rule.module = (uint16_t)id;
    rule.is_hidden = module->is_shim || archive_holds_code(pc - 1) ||
                     (has_cfi && is_operator_new(module, scratch->function));

    struct rules_entry *set = rules_set(pc);
    store(&set[1], __atomic_load_n(&set[0].check, __ATOMIC_RELAXED),
          __atomic_load_n(&set[0].bits, __ATOMIC_ACQUIRE));
    store(&set[0], pc ^ rule.bits, rule.bits);
    return rule.bits;
}
