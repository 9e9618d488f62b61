#include "shim/stack/musl_frames.h"

#include "shim/loader/next.h"
#include "shim/stack/machine.h"

#include <string.h>

#ifdef __x86_64__

enum { PUSH = 0x50, RBP = 5, CALL = 0xe8 };

static bool holds(const void *function, const char *name, uintptr_t address)
{
    const Elf64_Sym *symbol = elf_object_symbol(&next.musl, name);
    return symbol && address - (uintptr_t)function < symbol->st_size;
}

static uintptr_t exported_function_at(uintptr_t address)
{
    /* These two call other hooks, and their symbols have been rebound. */
    if (holds(next.calloc, "calloc", address))
        return (uintptr_t)next.calloc;
    if (holds(next.posix_memalign, "posix_memalign", address))
        return (uintptr_t)next.posix_memalign;
    const uintptr_t value = address - next.musl.bias;
    const Elf64_Sym *symbol = next.musl.symbols;
    for (size_t left = elf_object_symbol_count(&next.musl); left; left--, symbol++)
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
            value - symbol->st_value < symbol->st_size)
            return next.musl.bias + symbol->st_value;
    return 0;
}

/* The callers of main and of a thread's routine have no symbols. They pass its result to exit. */
static bool ends_thread(const uint8_t *pc)
{
    static const uint8_t MOVE_RESULT_AND_CALL[] = {0x89, 0xc7, CALL};
    pc += *pc == 0x48;
    if (memcmp(pc, MOVE_RESULT_AND_CALL, sizeof MOVE_RESULT_AND_CALL) != 0)
        return false;
    const void *callee = (void *)machine_call_target((uintptr_t)pc + 2 + MACHINE_CALL_SIZE);
    return callee == elf_object_function(&next.musl, "exit") ||
           callee == elf_object_function(&next.musl, "pthread_exit");
}

/* The length of a ModRM byte and of the address that follows it. */
static size_t operand_length(const uint8_t *code)
{
    const unsigned mode = code[0] >> 6, has_index = mode != 3 && (code[0] & 7) == 4;
    const bool has_no_base = mode == 0 && (code[has_index] & 7) == 5;
    return 1 + has_index + (mode == 1 ? 1 : mode == 2 || has_no_base ? 4 : 0);
}

/* The length from the opcode on, of the moves, tests and branches that compilers mix into a
 * prologue; 0 for anything else. */
static size_t filler_length(const uint8_t *code)
{
    static const uint8_t MOVES[] = {0x01, 0x29, 0x31, 0x39, 0x3b, 0x63,
                                    0x84, 0x85, 0x88, 0x89, 0x8b, 0x8d};
    const uint8_t opcode = code[0];
    if (memchr(MOVES, opcode, sizeof MOVES) || (opcode == 0xf7 && code[1] & 0x30 /* mul */))
        return 1 + operand_length(code + 1);
    if (opcode == 0x80 || opcode == 0x83 || opcode == 0xc1 || opcode == 0xc6)
        return 2 + operand_length(code + 1);
    if (opcode == 0x81 || opcode == 0xc7)
        return 5 + operand_length(code + 1);
    if (opcode == 0x0f)
        return code[1] >> 4 == 8 ? 6 : code[1] >= 0x10 ? 2 + operand_length(code + 2) : 0;
    return opcode >> 4 == 7 ? 2 : opcode >> 3 == 0xb8 >> 3 ? 5 : 0;
}

/* Follows the stack pointer up to the first call. */
static struct musl_frame read_prologue(const uint8_t *code, const uint8_t *pc)
{
    uint32_t words = 1, fp_slot = 0;
    for (size_t length = 1; length && code < pc; code += length) {
        code += *code == 0x64 || *code == 0x66 || *code == 0xf3;
        const uint8_t rex = *code >> 4 == 4 ? *code++ : 0;
        length = filler_length(code);
        if (*code >> 3 == PUSH >> 3) {
            length = 1;
            words++;
            fp_slot = *code == PUSH + RBP && !(rex & 1) ? words : fp_slot;
        } else if (rex == 0x48 && (*code == 0x83 || *code == 0x81) && code[1] == 0xec) {
            uint32_t bytes = 0; /* sub $bytes, %rsp */
            memcpy(&bytes, code + 2, length - 2);
            words += bytes / 8;
        } else if (rex == 0x48 && code[0] == 0x89 && code[1] == 0xe5 && fp_slot == words) {
            return (struct musl_frame){0}; /* It has a frame pointer after all. */
        }
    }
    /* The ABI keeps the stack aligned at a call, so an odd count has missed something. */
    const bool is_known = words % 2 == 0 && words <= UINT16_MAX;
    return (struct musl_frame){is_known ? (uint16_t)words : 0, (uint16_t)fp_slot, false};
}

struct musl_frame musl_frames_find(uintptr_t pc)
{
    const uintptr_t function = exported_function_at(pc - 1);
    return function ? read_prologue((const uint8_t *)function, (const uint8_t *)pc)
                    : (struct musl_frame){.is_outermost = ends_thread((const uint8_t *)pc)};
}

#else

struct musl_frame musl_frames_find(uintptr_t pc)
{
    (void)pc;
    return (struct musl_frame){0};
}

#endif
