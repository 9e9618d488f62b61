#include "shim/base/seccomp.h"

#include "common/proc_text.h"
#include "shim/base/os.h"
#include "shim/base/thread.h"

#include <fcntl.h>
#include <string.h>

enum {
    MOST_FILTERS = 64, /* the bits of thread_self.filters_spared */
    /* What the kernel allows one thread. It is static, since a filter may forbid mmap. */
    MOST_INSTRUCTIONS = 32768,
};

static struct filter {
    struct sock_fprog program;
    bool is_in_force, is_for_all_threads;
} filters[MOST_FILTERS];

static struct sock_filter instructions[MOST_INSTRUCTIONS];
static unsigned filter_count, instruction_count;
static unsigned filters_in_force, filters_not_copied;

bool seccomp_has_own_filter(void)
{
    return __atomic_load_n(&filters_in_force, __ATOMIC_RELAXED);
}

/* prctl(PR_GET_SECCOMP) may itself be forbidden. The loader has needed these calls. */
static void look_for_filter(void *shows_filter)
{
    static const char SIGN[] = "\nSeccomp:\t2";
    int file = os_open("/proc/self/status", O_RDONLY, 0);
    char text[512];
    size_t matched = 0;
    for (long length;
         file >= 0 && SIGN[matched] && (length = os_read(file, text, sizeof text)) > 0;)
        for (long i = 0; i < length && SIGN[matched]; i++)
            matched = text[i] == SIGN[matched] ? matched + 1 : text[i] == SIGN[0];
    if (file >= 0)
        os_close(file);
    *(bool *)shows_filter = file < 0 || !SIGN[matched];
}

bool seccomp_has_inherited_filter(void)
{
    static bool is_known, has_filter;
    if (!is_known) {
        os_with_files(look_for_filter, &has_filter);
        is_known = true;
    }
    return has_filter;
}

struct filtering {
    uint64_t parent, mode, count; /* Before Linux 5.9 there is no count. */
};

static bool read_filtering(const char *line, void *context)
{
    struct filtering *filtering = context;
    filtering->parent += proc_text_status_number(line, "PPid:");
    filtering->mode += proc_text_status_number(line, "Seccomp:");
    filtering->count += proc_text_status_number(line, "Seccomp_filters:");
    return true;
}

bool seccomp_has_let_parent_fork(void)
{
    static char text[4096]; /* for a long line of groups */
    struct filtering own = {0}, parents = {0};
    return os_read_lines("/proc/self/status", text, sizeof text, read_filtering, &own) &&
           emit_string(text, sizeof text, "/proc/%lu/status", own.parent) &&
           os_read_lines(text, text, sizeof text, read_filtering, &parents) &&
           own.mode == parents.mode && own.count == parents.count;
}

static bool is_readable(const void *start, size_t size)
{
    uintptr_t page = (uintptr_t)start & -(uintptr_t)OS_SMALLEST_PAGE;
    for (; page < (uintptr_t)start + size; page += OS_SMALLEST_PAGE)
        if (os_probe(page) == OS_UNREADABLE)
            return false;
    return start;
}

bool seccomp_is_readable(const struct sock_fprog *program)
{
    return is_readable(program, sizeof *program) && program->len <= BPF_MAXINSNS &&
           is_readable(program->filter, program->len * sizeof *program->filter);
}

/* A filter binds the thread that installs it, and threads made later. So it does not bind another
 * thread that had already made a call through here. Any older filter is assumed to bind. */
static uint64_t filters_spared(unsigned count)
{
    if (!thread_self.knows_filters) {
        thread_self.filters_spared = count < MOST_FILTERS ? ~0UL << count : 0;
        thread_self.knows_filters = true;
    }
    return thread_self.filters_spared;
}

static bool guard(long number, const long arguments[OS_ARGUMENTS])
{
    unsigned count = __atomic_load_n(&filter_count, __ATOMIC_ACQUIRE);
    uint64_t spared = filters_spared(count);
    for (unsigned id = 0; id < count && id < MOST_FILTERS; id++) {
        const struct filter *filter = &filters[id];
        if (__atomic_load_n(&filter->is_in_force, __ATOMIC_ACQUIRE) &&
            (filter->is_for_all_threads || !(spared >> id & 1)) &&
            !seccomp_filter_allows(&filter->program, number, arguments))
            return false;
    }
    return !__atomic_load_n(&filters_not_copied, __ATOMIC_RELAXED);
}

void seccomp_start(void)
{
    os_set_guard(guard);
}

bool seccomp_has_copy(const struct sock_fprog *program)
{
    for (const struct filter *filter = filters; filter < filters + MOST_FILTERS; filter++)
        if (filter->is_in_force && filter->is_for_all_threads &&
            filter->program.len == program->len &&
            memcmp(filter->program.filter, program->filter, program->len * sizeof *instructions) ==
                0)
            return true;
    return false;
}

unsigned seccomp_add(const struct sock_fprog *program, bool is_for_all_threads)
{
    unsigned id = __atomic_fetch_add(&filter_count, 1, __ATOMIC_SEQ_CST);
    unsigned first = __atomic_fetch_add(&instruction_count, program->len, __ATOMIC_RELAXED);
    __atomic_fetch_add(&filters_in_force, 1, __ATOMIC_RELAXED);
    if (id >= MOST_FILTERS || first + program->len > MOST_INSTRUCTIONS) {
        __atomic_fetch_add(&filters_not_copied, 1, __ATOMIC_SEQ_CST);
        return MOST_FILTERS;
    }
    memcpy(&instructions[first], program->filter, program->len * sizeof *instructions);
    filters[id].program = (struct sock_fprog){program->len, &instructions[first]};
    filters[id].is_for_all_threads = is_for_all_threads;
    thread_self.filters_spared = filters_spared(id) & ~(1UL << id);
    __atomic_store_n(&filters[id].is_in_force, true, __ATOMIC_SEQ_CST);
    return id;
}

void seccomp_withdraw(unsigned id)
{
    if (id < MOST_FILTERS)
        __atomic_store_n(&filters[id].is_in_force, false, __ATOMIC_SEQ_CST);
    else
        __atomic_fetch_sub(&filters_not_copied, 1, __ATOMIC_SEQ_CST);
    __atomic_fetch_sub(&filters_in_force, 1, __ATOMIC_RELAXED);
}
