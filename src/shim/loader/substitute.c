#include "shim/loader/substitute.h"

#include "common/attach_request.h"
#include "shim/base/os.h"
#include "shim/loader/rebind.h"

#include <string.h>

enum {
    MOST_PAIRS = 512,
    FILTER_SIZE = 4096,
    /* Of an object's zeroed data. Beyond lie buffers, and reading gigabytes would take seconds. */
    MOST_ZEROED_BYTES = 1 << 20,
};

#define QUOTED(text) #text
#define TEXT_OF(macro) QUOTED(macro)

enum side { FUNCTION, HOOK };

static uintptr_t pairs[MOST_PAIRS][2];
static size_t pair_count;
static enum side from;
static bool filter[FILTER_SIZE];

void substitute_add(const void *function, const void *hook)
{
    for (size_t i = 0; i < pair_count; i++)
        if (pairs[i][FUNCTION] == (uintptr_t)function || pairs[i][HOOK] == (uintptr_t)hook)
            return;
    if (function && hook && pair_count < MOST_PAIRS) {
        pairs[pair_count][FUNCTION] = (uintptr_t)function;
        pairs[pair_count++][HOOK] = (uintptr_t)hook;
    }
}

bool substitute_is_owner(const struct elf_object *object)
{
    uintptr_t start, end;
    elf_object_span(object, PF_X, &start, &end);
    for (size_t i = 0; i < pair_count; i++)
        if (pairs[i][FUNCTION] - start < end - start)
            return true;
    return false;
}

static bool *filter_place(uintptr_t address)
{
    return &filter[address / 16 % FILTER_SIZE];
}

/* What is to take the place of `address`, or 0. */
static uintptr_t counterpart(uintptr_t address)
{
    for (size_t i = 0; *filter_place(address) && i < pair_count; i++)
        if (pairs[i][from] == address)
            return pairs[i][!from];
    return 0;
}

static void change_symbols(struct elf_object *owner)
{
    Elf64_Sym *end = owner->symbols + elf_object_symbol_count(owner);
    if (end == owner->symbols || !rebind_unprotect(owner, owner->symbols, &end[-1].st_value))
        return;
    for (Elf64_Sym *symbol = owner->symbols; symbol < end; symbol++) {
        uintptr_t other = counterpart(owner->bias + symbol->st_value);
        if (other && symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            __atomic_store_n(&symbol->st_value, other - owner->bias, __ATOMIC_RELEASE);
    }
    rebind_protect(owner, owner->symbols, &end[-1].st_value);
}

static void change_page(struct elf_object *object, uintptr_t *word, const uintptr_t *end)
{
    while (word < end && !counterpart(__atomic_load_n(word, __ATOMIC_RELAXED)))
        word++;
    if (word == end)
        return;
    uintptr_t *first = word;
    /* The program may have changed the protection. */
    bool was_writable = os_is_writable(first);
    if (!was_writable && !rebind_is_protected(object, first)) {
        rebind_failures++;
        return;
    }
    if (!was_writable && !rebind_unprotect(object, first, first))
        return;
    for (; word < end; word++) {
        uintptr_t old = __atomic_load_n(word, __ATOMIC_RELAXED), other = counterpart(old);
        if (other)
            __atomic_compare_exchange_n(word, &old, other, false, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED);
    }
    if (!was_writable)
        rebind_protect(object, first, first);
}

static void change_words(struct elf_object *object)
{
    const uintptr_t page_mask = os_page_size() - 1, word_mask = sizeof(uintptr_t) - 1;
    for (unsigned i = 0; i < object->segment_count; i++) {
        const Elf64_Phdr *segment = &object->segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        uintptr_t start = object->bias + segment->p_vaddr,
                  most = segment->p_filesz + MOST_ZEROED_BYTES,
                  end = (start + (segment->p_memsz < most ? segment->p_memsz : most)) & ~word_mask;
        for (start = (start + word_mask) & ~word_mask; start < end;
             start = (start | page_mask) + 1) {
            uintptr_t page_end = (start | page_mask) + 1;
            if (os_is_readable(start))
                change_page(object, (uintptr_t *)start,
                            (uintptr_t *)(page_end < end ? page_end : end));
        }
    }
}

#ifdef __x86_64__

static struct {
    const uint64_t *addresses;
    size_t count;
    struct user_regs_struct *registers;
} included;

/* The words that were given a hook. No tool searches a fork for them, and the search before a stop
 * misses pages that have been swapped out. */
static struct {
    uint64_t addresses[ATTACH_MOST_SAVED_POINTERS];
    size_t count;
} hooked;

void substitute_include(const uint64_t *addresses, size_t count, struct user_regs_struct *registers)
{
    included = (__typeof__(included)){addresses, count, registers};
}

/* Returns what the word held, or `old` if it has been unmapped. */
static uintptr_t exchange(uint64_t address, uintptr_t old, uintptr_t new)
{
    __asm__ volatile(".quad " TEXT_OF(ATTACH_EXCHANGE_CODE)
                     : "+a"(old)
                     : "D"(address), "d"(new)
                     : "cc", "memory");
    return old;
}

/* The page may have gone since the word was found, and in a fork no tool would catch the fault. */
static void change_listed(const uint64_t *addresses, size_t count)
{
    const uintptr_t page_mask = os_page_size() - 1;
    uintptr_t checked = 0;
    for (const uint64_t *at = addresses; at < addresses + count; at++) {
        if (elf_object_unlisted_at(*at) ||
            ((*at | page_mask) != checked && !os_is_writable((void *)*at)))
            continue;
        checked = *at | page_mask;
        const uintptr_t old = exchange(*at, 0, 0), other = counterpart(old);
        if (!other)
            continue;
        /* Noted first, since another thread may fork at any moment. */
        if (from == FUNCTION && hooked.count < ATTACH_MOST_SAVED_POINTERS)
            hooked.addresses[hooked.count++] = *at;
        exchange(*at, old, other);
    }
}

static void change_included(void)
{
    change_listed(included.addresses, included.count);
    if (from == HOOK) {
        change_listed(hooked.addresses, hooked.count);
        hooked.count = 0;
    }
    struct user_regs_struct *r = included.registers;
    if (!r)
        return;
    /* Those that survive a call, where a loop may keep the pointer. */
    unsigned long long *kept[] = {&r->rbx, &r->rbp, &r->r12, &r->r13, &r->r14, &r->r15};
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++)
        *kept[i] = counterpart(*kept[i]) ?: *kept[i];
}

#else

static void change_included(void) {}

#endif

static bool may_change(struct elf_object *object)
{
    return !elf_object_is_shim(object->dynamic) && elf_object_find_segments(object);
}

/* Symbols come first, so that lazy binding does not undo the rest. */
static void change_all(enum side side, bool (*is_spared)(const struct elf_object *object))
{
    from = side;
    memset(filter, 0, sizeof filter);
    for (size_t i = 0; i < pair_count; i++)
        *filter_place(pairs[i][from]) = true;
    for (struct elf_object object = {0}; elf_object_next(&object);)
        if (may_change(&object) && substitute_is_owner(&object))
            change_symbols(&object);
    for (struct elf_object object = {0}; elf_object_next(&object);)
        if (may_change(&object) && !(is_spared && is_spared(&object)))
            change_words(&object);
    change_included();
}

void substitute_apply(bool (*is_spared)(const struct elf_object *object))
{
    change_all(FUNCTION, is_spared);
}

void substitute_undo(void)
{
    if (pair_count)
        change_all(HOOK, NULL);
    pair_count = 0;
}

void substitute_for_good(void)
{
    change_all(FUNCTION, NULL);
    pair_count = 0;
}
