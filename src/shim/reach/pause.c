#include "shim/reach/pause.h"

#include "common/proc_text.h"
#include "shim/base/os.h"
#include "shim/base/thread.h"
#include "shim/reach/interrupted_call.h"
#include "shim/stack/machine.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#ifdef __x86_64__
enum { VECTOR_REGISTERS = NT_X86_XSTATE };
#else
enum { VECTOR_REGISTERS = NT_FPREGSET };
#endif

enum {
    VECTOR_WORDS = 2688 / 8, /* up to the end of AVX-512's */
    STAT_FLAGS = 9,
    STAT_PENDING_SIGNALS = 31,
    KERNEL_IO_WORKER = 0x10,
    KERNEL_DYING = 0x404, /* PF_EXITING and PF_SIGNALED */
    STAT_SIZE = 768,
};

static unsigned long allowed_tracer;

void pause_note_allowed_tracer(unsigned long pid)
{
    __atomic_store_n(&allowed_tracer, pid, __ATOMIC_RELAXED);
}

unsigned long pause_allowed_tracer(void)
{
    return __atomic_load_n(&allowed_tracer, __ATOMIC_RELAXED);
}

static void add_words(struct paused_process *process, struct paused_thread *thread,
                      const void *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uintptr_t word;
        memcpy(&word, (const uintptr_t *)words + i, sizeof word);
        if (word)
            SCRATCH_PUSH(&process->words, {word});
    }
    thread->word_count = process->words.count - thread->first_word;
}

void pause_add_self(struct paused_process *process, uintptr_t sp, const uintptr_t *words,
                    size_t count)
{
    struct paused_thread self = {
        .id = thread_id(), .sp = sp, .thread_pointer = (uintptr_t)os_thread_pointer()};
    OS_CALL(SYS_prctl, PR_GET_NAME, self.name);
    add_words(process, &self, words, count);
    SCRATCH_PUSH(&process->threads, self);
}

struct round {
    struct paused_process *process;
    size_t cursor; /* threads are mostly asked for in order */
    unsigned waiting;
    enum scan_obstacle obstacle;
};

static struct paused_thread *find_thread(struct round *round, int id)
{
    size_t count = round->process->threads.count;
    for (size_t i = 0; i < count; i++) {
        round->cursor = (round->cursor + 1) % count;
        if (round->process->threads.items[round->cursor].id == id)
            return &round->process->threads.items[round->cursor];
    }
    return NULL;
}

static long read_stat(int pid, int id, char stat[STAT_SIZE])
{
    char path[64];
    emit_string(path, sizeof path, "/proc/%d/task/%d/stat", pid, id);
    return os_read_file(path, stat, STAT_SIZE);
}

/* The helper outlives a process that is killed. It would take the threads for ones that had ended,
 * and what only their stacks hold for lost. */
static bool is_being_killed(const struct paused_process *process)
{
    char stat[STAT_SIZE];
    return read_stat(process->pid, process->threads.items[0].id, stat) <= 0 ||
           proc_text_stat_number(stat, STAT_PENDING_SIGNALS) & os_signal_bit(SIGKILL) ||
           proc_text_stat_number(stat, STAT_FLAGS) & KERNEL_DYING;
}

/* False for a thread that has ended, or that is the kernel's. */
static bool runs_program(int pid, struct paused_thread *thread)
{
    char stat[STAT_SIZE];
    long length = read_stat(pid, thread->id, stat);
    if (length <= 0)
        return length != -ENOENT && length != -ESRCH && length != 0;
    const char *name = strchr(stat, '('), *end = strrchr(stat, ')');
    if (name && end)
        emit_string(thread->name, sizeof thread->name, "%.*s", (int)(end - name - 1), name + 1);
    char state = *proc_text_stat_field(stat, PROC_STAT_STATE);
    return state != 'Z' && state != 'X' &&
           !(proc_text_stat_number(stat, STAT_FLAGS) & KERNEL_IO_WORKER);
}

static void interrupt(int folder, const char *name, void *context)
{
    struct round *round = context;
    struct paused_process *process = round->process;
    struct paused_thread thread = {.id = (int)proc_text_number(&name, 10)};
    (void)folder;
    if (!thread.id || round->obstacle || find_thread(round, thread.id) ||
        !runs_program(process->pid, &thread))
        return;
    SCRATCH_PUSH(&process->threads, thread);
    if (scratch_has_failed()) {
        round->obstacle = SCAN_SHORT_OF_MEMORY;
    } else if (OS_CALL(SYS_ptrace, PTRACE_SEIZE, thread.id) == 0) {
        OS_CALL(SYS_ptrace, PTRACE_INTERRUPT, thread.id);
        round->waiting++;
    } else if (runs_program(process->pid, &thread)) {
        round->obstacle = SCAN_PTRACE_REFUSED;
    }
    __atomic_fetch_add(&process->progress, 1, __ATOMIC_RELAXED);
}

/* Returns the size transferred, or 0. */
static size_t transfer_registers(int request, int id, int set, void *buffer, size_t size)
{
    struct iovec part = {buffer, size};
    return OS_CALL(SYS_ptrace, request, id, set, &part) == 0 ? part.iov_len : 0;
}

static bool take_registers(struct paused_process *process, struct paused_thread *thread)
{
    struct user_regs_struct general;
    uintptr_t vectors[VECTOR_WORDS];
    if (!transfer_registers(PTRACE_GETREGSET, thread->id, NT_PRSTATUS, &general, sizeof general))
        return false;
#ifdef __x86_64__
    thread->sp = general.rsp - MACHINE_RED_ZONE;
    thread->thread_pointer = general.fs_base;
#else
    thread->sp = general.sp - MACHINE_RED_ZONE;
    transfer_registers(PTRACE_GETREGSET, thread->id, NT_ARM_TLS, &thread->thread_pointer,
                       sizeof thread->thread_pointer);
#endif
    struct user_regs_struct repaired = general;
    process->has_restarted_timeout |= !interrupted_call_repair(&repaired, thread->thread_pointer);
    if (memcmp(&repaired, &general, sizeof general) != 0)
        transfer_registers(PTRACE_SETREGSET, thread->id, NT_PRSTATUS, &repaired, sizeof repaired);

    size_t size =
        transfer_registers(PTRACE_GETREGSET, thread->id, VECTOR_REGISTERS, vectors, sizeof vectors)
            ?: transfer_registers(PTRACE_GETREGSET, thread->id, NT_FPREGSET, vectors,
                                  sizeof vectors);
    thread->first_word = process->words.count;
    add_words(process, thread, &general, sizeof general / sizeof(uintptr_t));
    add_words(process, thread, vectors, size / sizeof(uintptr_t));
    return size;
}

static void wait_for_stops(struct round *round)
{
    for (; round->waiting; round->waiting--) {
        int status = 0;
        long id = OS_CALL(SYS_wait4, -1, &status, __WALL);
        struct paused_thread *thread = id > 0 ? find_thread(round, (int)id) : NULL;
        if (!thread) {
            round->obstacle = SCAN_THREAD_STUCK;
            return;
        }
        __atomic_fetch_add(&round->process->progress, 1, __ATOMIC_RELAXED);
        thread->is_stopped = WIFSTOPPED(status);
        thread->signal = thread->is_stopped && !(status >> 16) ? WSTOPSIG(status) : 0;
        if (thread->is_stopped && !take_registers(round->process, thread))
            round->obstacle = SCAN_THREAD_STUCK;
    }
}

enum scan_obstacle pause_others(struct paused_process *process)
{
    char path[32], entries[4096] __attribute__((aligned(8)));
    emit_string(path, sizeof path, "/proc/%d/task", process->pid);
    struct round round = {.process = process};
    /* A thread may start another before it stops. */
    for (size_t known = 0; known < process->threads.count && !round.obstacle;) {
        known = process->threads.count;
        if (!os_list_folder(path, entries, sizeof entries, interrupt, &round))
            round.obstacle = SCAN_NO_PROC;
        wait_for_stops(&round);
    }
    return round.obstacle ?: is_being_killed(process) ? SCAN_DIED : SCAN_NO_OBSTACLE;
}

void pause_resume(const struct paused_process *process)
{
    for (size_t i = 1; i < process->threads.count; i++)
        if (process->threads.items[i].is_stopped)
            OS_CALL(SYS_ptrace, PTRACE_DETACH, process->threads.items[i].id, 0,
                    process->threads.items[i].signal);
}
