/* An allocator with mimalloc's names, whose entry points begin with what is hardest to move. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { POOL_SIZE = 16 << 20 };

const char sign[] = "mimalloc: ";
void *const imports[] = {madvise, getrusage, pthread_key_create};
__thread long frees = 1; /* As in mimalloc, it does not start as zero. */

static char *pool;

static __attribute__((used)) void *take(size_t size)
{
    if (!pool)
        pool = mmap(NULL, POOL_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* Like a real allocator's, its own memory points to the blocks. */
    void **head = (void **)pool;
    pool += 16 + ((size + 15) & -16UL);
    *head = head + 2;
    return head + 2;
}

static __attribute__((used)) void give_back(void)
{
    frees++;
}

#define FUNCTION(name, code)                                                                       \
    __asm__(".text\n.p2align 4\n.globl " #name "\n.hidden " #name "\n.type " #name                 \
            ", @function\n" #name ":\n.cfi_startproc\n" code "\n.cfi_endproc\n.p2align 4\n")

static __attribute__((used)) long calls;

/* An operand that is relative to the instruction, and is not its last part. */
FUNCTION(mi_malloc, "endbr64; addq $1, calls(%rip); jmp take");
/* A call among the first five bytes. */
FUNCTION(mi_theap_malloc, "push %rsi; .cfi_adjust_cfa_offset 8; mov %rsi, %rdi; call take;"
                          "pop %rsi; .cfi_adjust_cfa_offset -8; ret");
/* A short branch. */
FUNCTION(mi_free, "test %rdi, %rdi; jz 1f; jmp give_back; 1: ret");
#ifdef LOOPS
/* A branch back into the first five bytes. */
FUNCTION(mi_free_small, "mov $2, %cl; 1: dec %cl; jnz 1b; jmp give_back");
#else
/* Shorter than a jump. */
FUNCTION(mi_free_small, "jmp mi_free");
#endif

void *mi_malloc(size_t), *mi_theap_malloc(void *, size_t), mi_free(void *), mi_free_small(void *);

static void *volatile last;

__attribute__((noinline)) static void lose_awkwardly(void)
{
    last = mi_theap_malloc(NULL, 3000);
    last = NULL;
}

__attribute__((constructor, noinline)) static void at_load(void)
{
    last = mi_malloc(777);
    mi_free(last);
}

void work(void)
{
    for (int i = 0; i < 100; i++) {
        mi_free_small(mi_malloc(500));
        mi_free(NULL);
        lose_awkwardly();
    }
    if (*(volatile long *)&calls != 101 || frees != 102)
        abort();
}
