#include "shim/python/python.h"

#include "shim/base/lock.h"
#include "shim/base/run.h"
#include "shim/loader/elf_object.h"
#include "shim/python/domains.h"
#include "shim/python/free_lists.h"
#include "shim/python/mixed_stack.h"

#include <errno.h>
#include <sys/auxv.h>

/* Every version's arenas, and mimalloc's, are multiples of this. */
enum { SMALLEST_ARENA = 256 << 10 };

bool python_is_starting, python_is_on;
static bool is_program;

/* Held while the interpreter or its allocators are changed. Whoever finds it taken goes on. */
static uint32_t is_changing;

static bool begin_change(void)
{
    return !__atomic_exchange_n(&is_changing, true, __ATOMIC_ACQUIRE);
}

static void end_change(void)
{
    __atomic_store_n(&is_changing, false, __ATOMIC_RELEASE);
}

static void adopt(uint32_t module)
{
    int saved = errno;
    if (!interpreter_is_loaded() && interpreter_adopt(module)) {
        domains_forget();
        free_lists_forget();
    }
    errno = saved;
}

/* Closing the free lists slows some loops by half, which is too much for a recording that is just
 * left on. */
static bool closes_free_lists(void)
{
    return !run.favours_time && (run.is_searching || run.options[OPTION_SAMPLE_INTERVAL] == 1);
}

/* PYTHONMALLOC and development mode replace the allocators early on, so wrapping waits for that. */
static void keep_wrapped(void)
{
    bool is_wanted = python_is_on && run.record.records_malloc && interpreter_is_loaded();
    bool has_started = is_wanted && interpreter.main_state();
    bool is_settled = has_started;
    if (has_started && !interpreter.is_finalizing()) {
        domains_wrap();
        if (!closes_free_lists())
            free_lists_open();
        else /* A thread that may not wait was stopped at any instruction, perhaps in a list. */
            is_settled = !thread_self.may_not_wait && free_lists_close();
    }
    __atomic_store_n(&python_is_starting, is_wanted && !is_settled, __ATOMIC_RELAXED);
}

static int examine_object(struct dl_phdr_info *info, size_t size, void *found)
{
    (void)size;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        struct elf_object object;
        const Elf64_Dyn *dynamic = (const void *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
        elf_object_open(&object, info->dlpi_addr, info->dlpi_name, dynamic);
        *(void **)found = elf_object_function(&object, MODULES_PYTHON_SYMBOL);
    }
    return *(void **)found != NULL;
}

/* Looks among the loaded objects. It takes the loader's lock and the table lock. */
static void find_interpreter(void)
{
    void *function = NULL;
    uint32_t module =
        elf_object_iterate(examine_object, &function) ? modules_find((uintptr_t)function) : 0;
    if (module && begin_change()) {
        adopt(module);
        is_program = interpreter_is_program_name(modules_find(getauxval(AT_ENTRY)));
        end_change();
    }
}

void python_set_active(bool is_active)
{
    __atomic_store_n(&python_is_on, is_active && run.options[OPTION_PYTHON], __ATOMIC_RELAXED);
    if (python_is_on)
        find_interpreter();
    if (!interpreter_is_loaded() || !begin_change())
        return;
    keep_wrapped();
    if (!python_is_on) {
        domains_unwrap();
        free_lists_open();
    }
    end_change();
}

void python_poll(void)
{
    bool was_busy = thread_enter();
    if (begin_change()) {
        keep_wrapped();
        end_change();
    }
    thread_leave(was_busy);
}

/* A module on this thread's stack cannot be unloaded meanwhile. */
static __attribute__((noinline)) void search_stack(const struct unwind_stack *stack)
{
    for (unsigned i = 0; i < stack->count && !interpreter_is_loaded(); i++) {
        uint32_t module = stack->frames[i].rule.module;
        if (module && modules_at(module)->is_python && begin_change()) {
            adopt(module);
            end_change();
            return;
        }
    }
}

void python_notice(const struct unwind_stack *stack)
{
    if (__atomic_load_n(&python_is_on, __ATOMIC_RELAXED) && !interpreter_is_loaded())
        search_stack(stack);
    /* Stopping tracemalloc, or starting Python anew, may have taken the wrappers out. */
    if (python_has_frames() && mixed_stack_has_interpreter(stack))
        python_poll();
}

bool python_is_ending(void)
{
    return python_has_frames() && is_program && interpreter.is_finalizing();
}

bool python_is_arena(uintptr_t caller, size_t size)
{
    /* The first arena may come before the poll that wraps the allocators. */
    return interpreter_is_loaded() &&
           (domains_are_wrapped() || __atomic_load_n(&python_is_starting, __ATOMIC_RELAXED)) &&
           size % SMALLEST_ARENA == 0 && interpreter_has_code_at(caller);
}

/* Finalization unmaps the frames of threads that still run without the GIL. A walk that began
 * before it holds the table lock. */
void python_before_unmapping(void)
{
    if (!interpreter_is_loaded() || !interpreter.is_finalizing())
        return;
    bool was_busy = thread_enter();
    if (lock_acquire(&lock_tables))
        lock_release(&lock_tables);
    thread_leave(was_busy);
}

void python_reset_after_fork(void)
{
    if (is_changing)
        end_change();
}
