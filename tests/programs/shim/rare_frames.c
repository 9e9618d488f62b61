/* Allocates below frames whose unwind rules are unusual, or missing. */
#include "scenario.h"
#include <stdint.h>
#include <sys/mman.h>

typedef void caller(void (*work)(void));

SITE(called_back)
{
    leak(1, 1000);
}

#ifdef __x86_64__
void __register_frame(void *frames);
void __deregister_frame(void *frames);
caller by_expression, without_rules, with_frame_pointer;

/* The first one's CFA is %rsp + 24 + 8, by way of: bregx, lit, neg, abs, div, lit, bra (over a
 * `not`), lit, rot, plus, plus. */
__asm__(".pushsection .text\n"
        "by_expression: .cfi_startproc\n"
        "  sub $24, %rsp\n"
        "  .cfi_escape 0x0f, 19, 0x92, 7, 0, 0x08, 48, 0x1f, 0x19, 0x32, 0x1b, 0x31, 0x28, 1, 0,"
        "              0x20, 0x38, 0x17, 0x22, 0x22, 0x96\n"
        "  call *%rdi; add $24, %rsp; ret; .cfi_endproc\n"
        "without_rules: sub $24, %rsp; call *%rdi; add $24, %rsp; ret\n"
        "with_frame_pointer: push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret\n"
        ".popsection");

static caller *generate(void)
{
    /* sub $24, %rsp; call *%rdi; add $24, %rsp; ret */
    static const uint8_t CODE[] = {0x48, 0x83, 0xec, 24, 0xff, 0xd7, 0x48, 0x83, 0xc4, 24, 0xc3};
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    return (caller *)memcpy(page, CODE, sizeof CODE);
}

static uint8_t section[256] __attribute__((aligned(8))), *end = section;

static void put(const void *bytes, size_t size)
{
    end = mempcpy(end, bytes, size);
}

/* `id_size` is 0 for the usual 32-bit length. */
static void put_entry(int is_fde, size_t id_size, const void *body, size_t size)
{
    uint64_t length = (id_size ?: 4) + size;
    put("\xff\xff\xff\xff", id_size ? 4 : 0);
    put(&length, id_size ? 8 : 4);
    put(&(uint64_t){is_fde ? end - section : 0}, id_size ?: 4);
    put(body, size);
}

static void describe(caller *code, size_t id_size)
{
    /* Version 1, no augmentation, the alignments, %rip; the CFA is %rsp + 8, with %rip below it. */
    static const uint8_t CIE[12] = {1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1};
    /* After four bytes the CFA is %rsp + 32. */
    const struct {
        caller *start;
        uint64_t size;
        uint8_t rules[8];
    } fde = {code, 11, {0x44, 0x0e, 32}};
    put_entry(0, id_size, CIE, sizeof CIE);
    put_entry(1, id_size, &fde, sizeof fde);
}

NOINLINE static void serve(caller *code)
{
    code(called_back);
    keep(NULL);
}

static void registered(void)
{
    caller *code = generate();
    describe(code, atoi(scenario_arguments[0]));
    __register_frame(section);
    serve(code);
    keep(NULL);
}

static void deregistered(void)
{
    caller *code = generate();
    describe(code, 0);
    __register_frame(section);
    __deregister_frame(section);
    serve(code);
    keep(NULL);
}

static void expression(void)
{
    serve(by_expression);
    keep(NULL);
}

static void no_rules(void)
{
    serve(without_rules);
    keep(NULL);
}

static void frame_pointer(void)
{
    serve(with_frame_pointer);
    keep(NULL);
}

SCENARIOS(SCENARIO(frame_pointer), SCENARIO(registered), SCENARIO(deregistered),
          SCENARIO(expression), SCENARIO(no_rules))
#else
#include <arm_sve.h>

/* The size of its frame depends on the length of the processor's vectors. */
NOINLINE static void serve(void)
{
    svint32_t vector = svdup_s32(1);
    keep(&vector);
    called_back();
    keep(&vector);
}

SCENARIOS(SCENARIO(serve))
#endif
