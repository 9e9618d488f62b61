#include "planner/detour.h"

#include <capstone/capstone.h>
#include <stddef.h>

enum { JUMP_SIZE = PATCH_JUMP_SIZE, LARGEST_STUB = 256, STUB_ALIGNMENT = 32 };
enum { JUMP = 0xe9, IF_CARRY = 2, IF_NOT_ZERO = 5 };
enum { RCX = 1, RDX = 2, RSI = 6, RDI = 7, R8 = 8, R11 = 11 };

static const uint8_t ARGUMENTS[PATCH_ARGUMENTS] = {RDI, RSI, RDX, RCX, R8};

struct stub {
    const struct plan_request *request;
    uint8_t *code;
    uint32_t size;
    bool is_out_of_reach;
};

static void put(struct stub *stub, const void *bytes, size_t count)
{
    memcpy(stub->code + stub->size, bytes, count);
    stub->size += count;
}

#define PUT(stub, ...)                                                                             \
    put(stub, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static uintptr_t here(const struct stub *stub)
{
    return stub->request->code + stub->size;
}

static void set_distance(struct stub *stub, uint8_t *place, uintptr_t from, uintptr_t to)
{
    const int32_t distance = (int32_t)(to - from);
    stub->is_out_of_reach |= distance != (int64_t)(to - from);
    memcpy(place, &distance, sizeof distance);
}

/* The last four bytes of an instruction. */
static void put_distance(struct stub *stub, uintptr_t target)
{
    stub->size += 4;
    set_distance(stub, stub->code + stub->size - 4, here(stub), target);
}

static void put_jump(struct stub *stub, uintptr_t target)
{
    PUT(stub, JUMP);
    put_distance(stub, target);
}

static void put_jump_if(struct stub *stub, uint8_t condition, uintptr_t target)
{
    PUT(stub, 0x0f, 0x80 | condition);
    put_distance(stub, target);
}

/* stc; sbb or adc `size`, %fs:countdown */
static void put_countdown(struct stub *stub, uint8_t size, bool subtracts)
{
    PUT(stub, 0xf9, 0x64, 0x48 | size >> 3 << 2, subtracts ? 0x19 : 0x11, (size & 7) << 3 | 4,
        0x25);
    put(stub, &stub->request->countdown, sizeof stub->request->countdown);
}

/* Returns the register that then has the size. */
static uint8_t put_size(struct stub *stub, struct patch_shape shape)
{
    const uint8_t size = ARGUMENTS[shape.size];
    if (shape.count == PATCH_NO_ARGUMENT)
        return size;
    const uint8_t count = ARGUMENTS[shape.count];
    PUT(stub, 0x4c | count >> 3, 0x8b, 0xd8 | (count & 7));     /* mov count, %r11 */
    PUT(stub, 0x4c | size >> 3, 0x0f, 0xaf, 0xd8 | (size & 7)); /* imul size, %r11 */
    return R11;
}

static void put_filter_test(struct stub *stub)
{
    PUT(stub, 0x44, 0x8d, 0x1c, 0xfd, 0, 0, 0, 0); /* lea (,%rdi,8), %r11d */
    PUT(stub, 0x41, 0xc1, 0xeb, 10);               /* shr $10, %r11d */
    PUT(stub, 0x49, 0xba);                         /* movabs $filter, %r10 */
    put(stub, &stub->request->filter, sizeof(uintptr_t));
    PUT(stub, 0x43, 0x80, 0x3c, 0x1a, 0); /* cmpb $0, (%r10,%r11) */
}

static void put_call_of_hook(struct stub *stub, enum patch_kind kind, uintptr_t patch)
{
    if (kind < PATCH_MMAP) {
        PUT(stub, 0x49, 0xb9); /* movabs $patch, %r9 */
        put(stub, &patch, sizeof patch);
    }
    PUT(stub, 0xff, 0x25, 0, 0, 0, 0); /* jmp *0(%rip) */
    put(stub, &stub->request->hooks[kind], sizeof(uintptr_t));
}

/* The callee returns into the function itself, where unwinders have their rules. */
static void put_call(struct stub *stub, uintptr_t target, uintptr_t next)
{
    PUT(stub, 0xff, 0x35, JUMP_SIZE, 0, 0, 0); /* push the word behind the jump */
    put_jump(stub, target);
    put(stub, &next, sizeof next);
}

static bool is_in(const cs_insn *instruction, uint8_t group)
{
    return memchr(instruction->detail->groups, group, instruction->detail->groups_count);
}

static bool is_direct_branch(const cs_insn *instruction)
{
    return is_in(instruction, X86_GRP_BRANCH_RELATIVE) &&
           instruction->detail->x86.operands[0].type == X86_OP_IMM;
}

static bool move_branch(struct stub *stub, const cs_insn *instruction)
{
    const cs_x86 *detail = &instruction->detail->x86;
    const uintptr_t target = (uintptr_t)detail->operands[0].imm;
    if (instruction->id == X86_INS_JMP)
        put_jump(stub, target);
    else if (instruction->id == X86_INS_CALL && !stub->request->has_shadow_stack)
        put_call(stub, target, instruction->address + instruction->size);
    else if ((detail->opcode[0] & 0xf0) == 0x70)
        put_jump_if(stub, detail->opcode[0] & 0xf, target);
    else if (detail->opcode[0] == 0x0f && (detail->opcode[1] & 0xf0) == 0x80)
        put_jump_if(stub, detail->opcode[1] & 0xf, target);
    else
        return false;
    return true;
}

static bool move_instruction(struct stub *stub, const cs_insn *instruction)
{
    if (is_direct_branch(instruction))
        return move_branch(stub, instruction);
    if (is_in(instruction, X86_GRP_CALL) || is_in(instruction, X86_GRP_INT) ||
        is_in(instruction, X86_GRP_BRANCH_RELATIVE))
        return false;
    const cs_x86 *detail = &instruction->detail->x86;
    uint8_t *copy = stub->code + stub->size;
    put(stub, instruction->bytes, instruction->size);
    for (const cs_x86_op *operand = detail->operands; operand < detail->operands + detail->op_count;
         operand++) {
        if (operand->type != X86_OP_MEM ||
            (operand->mem.base != X86_REG_RIP && operand->mem.base != X86_REG_EIP))
            continue;
        const int32_t distance = (int32_t)operand->mem.disp;
        const size_t place = detail->encoding.disp_offset;
        if (operand->mem.base == X86_REG_EIP || !place || place + 4 > instruction->size ||
            memcmp(copy + place, &distance, 4) != 0)
            return false;
        set_distance(stub, copy + place, here(stub),
                     instruction->address + instruction->size + (uintptr_t)operand->mem.disp);
    }
    return true;
}

/* endbr64 stays, since indirect calls must land on it. */
static size_t kept_bytes(const struct object *object, const struct function *function)
{
    static const uint8_t MARK[] = {0xf3, 0x0f, 0x1e, 0xfa};
    return function->end - function->start >= sizeof MARK &&
                   memcmp(object_code(object, function), MARK, sizeof MARK) == 0
               ? sizeof MARK
               : 0;
}

bool detour_splits(const struct object *object, const struct function *function, uint64_t target)
{
    return target - (function->start + kept_bytes(object, function) + 1) < JUMP_SIZE - 1;
}

/* Moves the instructions that the jump will cover. Then goes through the rest, for short branches
 * back into those. */
static bool move_start(struct stub *stub, const uint8_t *code, size_t size, uintptr_t start,
                       struct patch *patch)
{
    csh decoder;
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder) != CS_ERR_OK)
        return false;
    cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
    cs_insn *instruction = cs_malloc(decoder);
    enum { SHORT_REACH = JUMP_SIZE + 128 };
    bool is_safe = true, has_left = false;
    for (uint64_t at = start; is_safe && size && at < start + SHORT_REACH;) {
        is_safe = cs_disasm_iter(decoder, &code, &size, &at, instruction);
        if (!is_safe)
            break;
        if (is_direct_branch(instruction) &&
            (uintptr_t)instruction->detail->x86.operands[0].imm - (start + 1) < JUMP_SIZE - 1)
            is_safe = false;
        if (patch->length >= JUMP_SIZE)
            continue;
        patch->length += instruction->size;
        is_safe &= has_left ? instruction->id == X86_INS_NOP || instruction->id == X86_INS_INT3
                            : move_instruction(stub, instruction);
        has_left |= instruction->id == X86_INS_JMP || instruction->id == X86_INS_CALL ||
                    is_in(instruction, X86_GRP_RET);
    }
    if (!has_left)
        put_jump(stub, start + patch->length);
    cs_free(instruction, 1);
    cs_close(&decoder);
    return is_safe && patch->length >= JUMP_SIZE;
}

bool detour_add(const struct object *object, const struct entry *entry,
                const struct plan_request *request, struct plan_reply *reply)
{
    struct plan *plan = &reply->plan;
    if (entry->is_entered_midway || plan->patch_count == PLAN_MOST_PATCHES ||
        plan->code_size + LARGEST_STUB > PLAN_CODE_SIZE)
        return false;
    const size_t kept = kept_bytes(object, entry->function);
    const uint8_t *code = object_code(object, entry->function) + kept;
    const struct patch_shape shape = entry->shape;
    const uintptr_t place_of_patch =
        request->plan + offsetof(struct plan, patches) + plan->patch_count * sizeof(struct patch);
    struct patch patch = {.address = request->bias + entry->function->start + kept, .shape = shape};
    struct stub stub = {request, reply->code, plan->code_size, false};

    /* `slow` comes first, so that its address is known. */
    const bool counts =
        request->filter && (shape.kind == PATCH_ALLOCATES || shape.kind == PATCH_STORES);
    uintptr_t slow = here(&stub), start = slow;
    if (counts) /* The hook will subtract the size again. */
        put_countdown(&stub, put_size(&stub, shape), false);
    put_call_of_hook(&stub, shape.kind, place_of_patch);
    stub.size += -stub.size % STUB_ALIGNMENT;
    if (counts) {
        start = here(&stub);
        put_countdown(&stub, put_size(&stub, shape), true);
        put_jump_if(&stub, IF_CARRY, slow);
    } else if (request->filter && shape.kind == PATCH_FREES) {
        start = here(&stub);
        put_filter_test(&stub);
        put_jump_if(&stub, IF_NOT_ZERO, slow);
    }
    patch.original = here(&stub);
    if (!move_start(&stub, code, entry->function->end - entry->function->start - kept,
                    patch.address, &patch))
        return false;

    memcpy(patch.before, code, patch.length);
    patch.after[0] = JUMP;
    set_distance(&stub, patch.after + 1, patch.address + JUMP_SIZE, start);
    if (stub.is_out_of_reach)
        return false;
    plan->patches[plan->patch_count++] = patch;
    plan->code_size = stub.size;
    return true;
}
