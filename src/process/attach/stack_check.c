#include "process/attach/stack_check.h"

#include <elfutils/libdwfl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "util/intern.h"

enum { MOST_FRAMES = 512 };

/* Below these, libc holds a lock or runs handlers that hold the allocator's. The last waits for a
 * lock of libc's own, such as an arena's. */
static const char *const locking_functions[] = {"fork", "exit", "dl_iterate_phdr", "malloc_stats",
                                                "__lll_lock_wait_private"};

/* Where a signal may have interrupted libc. A process that was forked in a handler, as some of
 * PostgreSQL's are, never leaves it. */
static const char *const idle_functions[] = {
    "select",      "pselect", "poll",       "ppoll",           "epoll_wait",
    "epoll_pwait", "pause",   "sigsuspend", "pthread_sigmask", "clock_nanosleep",
    "wait4",       "accept",  "accept4"};

struct stack_checker {
    const struct image *image;
    Dwfl *dwfl;
    Dwfl_Module *loader, *libc, *allocator, *shim;
    struct image_symbol locking[COUNT_OF(locking_functions)], idle[COUNT_OF(idle_functions)];
    char *map;

    /* Of the walk in progress. */
    size_t depth;
    enum stack_top top;
    bool is_unsafe, has_left_libc, is_in_handler;
};

/* A name in another mount namespace begins at its top, which a chroot leaves above the root. Only
 * the exact prefix is taken off, since another file's unwind rules could hide a held lock. */
static const char *through_root(pid_t id, const char *name)
{
    const char *link = intern_format("/proc/%d/root", id);
    char root[PATH_MAX];
    ssize_t length = readlink(link, root, sizeof(root));
    bool is_below = length > 1 && strncmp(name, root, (size_t)length) == 0 && name[length] == '/';
    return intern_format("%s%s", link, is_below ? name + length : name);
}

/* The name is the process's own in a container, and the tool's after a chroot. */
static int find_elf(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                    char **file, Elf **elf)
{
    const pid_t reader = ((const struct stack_checker *)*data)->image->reader;
    if (*name == '/' && process_has_own_namespace(reader, "mnt"))
        name = through_root(reader, name);
    return dwfl_linux_proc_find_elf(module, data, name, base, file, elf);
}

static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *file, const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)checksum,
        (void)found;
    return -1;
}

static int give_context(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                        void *checker)
{
    (void)module, (void)name, (void)base;
    *data = checker;
    return DWARF_CB_OK;
}

/* libdw gives an address in a gap to the module below it. */
static Dwfl_Module *module_at(const struct stack_checker *checker, uint64_t address)
{
    Dwfl_Module *module = dwfl_addrmodule(checker->dwfl, address);
    Dwarf_Addr start = 0, end = 0;
    dwfl_module_info(module, NULL, &start, &end, NULL, NULL, NULL, NULL);
    return address >= start && address < end ? module : NULL;
}

static Dwfl_Module *module_of(const struct stack_checker *checker,
                              const struct image_object *object)
{
    return object->dynamic ? module_at(checker, object->dynamic) : NULL;
}

struct stack_checker *stack_checker_new(const struct image *image)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = find_elf,
                                             .find_debuginfo = find_no_debug_file};
    struct stack_checker *checker = memory_zeroed(1, sizeof(*checker));
    *checker = (struct stack_checker){.image = image,
                                      .dwfl = dwfl_begin(&callbacks),
                                      .map = process_file(image->reader, "maps", NULL)};
    if (!checker->dwfl || !checker->map ||
        dwfl_linux_proc_report(checker->dwfl, image->reader) != 0 ||
        dwfl_report_end(checker->dwfl, NULL, NULL) != 0 ||
        dwfl_getmodules(checker->dwfl, give_context, checker, 0) != 0 ||
        dwfl_linux_proc_attach(checker->dwfl, image->reader, true) != 0 ||
        !(checker->libc = module_of(checker, &image->libc))) {
        stack_checker_free(checker);
        return NULL;
    }
    checker->loader = module_of(checker, &image->loader);
    checker->allocator = module_of(checker, &image->allocator);
    checker->shim = module_of(checker, &image->shim);
    for (size_t i = 0; i < COUNT_OF(locking_functions); i++)
        checker->locking[i] = image_symbol(image, &image->libc, locking_functions[i]);
    for (size_t i = 0; i < COUNT_OF(idle_functions); i++)
        checker->idle[i] = image_symbol(image, &image->libc, idle_functions[i]);
    /* So that no thread waits while the file is opened. */
    Dwarf_Addr bias;
    dwfl_module_eh_cfi(checker->libc, &bias);
    return checker;
}

void stack_checker_free(struct stack_checker *checker)
{
    if (checker) {
        dwfl_end(checker->dwfl);
        free(checker->map);
    }
    free(checker);
}

static bool is_in_any(const struct image_symbol *functions, size_t count, uint64_t address)
{
    for (size_t i = 0; i < count; i++)
        if (address - functions[i].address < functions[i].size)
            return true;
    return false;
}

/* `is_interrupted`: by the stop or by a signal, and not at a call. */
static bool is_unsafe_frame(const struct stack_checker *checker, const Dwfl_Module *module,
                            uint64_t address, bool is_interrupted)
{
    if (module == checker->libc)
        return is_in_any(checker->locking, COUNT_OF(checker->locking), address) ||
               (is_interrupted && checker->depth && address != checker->image->signal_return &&
                !is_in_any(checker->idle, COUNT_OF(checker->idle), address));
    /* At a call, the shim is only waiting in a function that it wraps, or says so itself. */
    if (module && module == checker->shim)
        return is_interrupted && (checker->depth || checker->top != TOP_IN_TRANSFER);
    return module && (module == checker->loader || module == checker->allocator);
}

static int visit_frame(Dwfl_Frame *frame, void *context)
{
    struct stack_checker *checker = context;
    Dwarf_Addr address;
    bool is_interrupted;
    if (!dwfl_frame_pc(frame, &address, &is_interrupted))
        return DWARF_CB_ABORT;
    address -= !is_interrupted;
    const Dwfl_Module *module = module_at(checker, address);
    checker->is_unsafe = is_unsafe_frame(checker, module, address, is_interrupted);
    checker->is_in_handler |= is_interrupted && checker->depth;
    checker->has_left_libc |= module != checker->libc;
    return checker->is_unsafe || ++checker->depth == MOST_FRAMES ? DWARF_CB_ABORT : DWARF_CB_OK;
}

/* A goroutine's stack has no room for a signal frame. glibc keeps a thread's descriptor at the top
 * of the stack that it makes. */
static bool is_on_own_stack(const struct stack_checker *checker, const struct remote_thread *thread)
{
    const uint64_t sp = thread->registers.rsp, descriptor = thread->registers.fs_base;
    for (const char *line = checker->map, *end; (end = strchr(line, '\n')); line = end + 1) {
        char *rest;
        uint64_t low = strtoull(line, &rest, 16), high = strtoull(rest + 1, NULL, 16);
        if (sp >= low && sp < high)
            return (descriptor > sp && descriptor < high) ||
                   memmem(line, end - line, " [stack]", strlen(" [stack]"));
    }
    return false;
}

enum stack_verdict stack_checker_judge(struct stack_checker *checker,
                                       const struct remote_thread *thread, enum stack_top top)
{
    bool is_in_libc = module_at(checker, thread->registers.rip) == checker->libc;
    if (is_in_libc ? top == TOP_ELSEWHERE : !is_on_own_stack(checker, thread))
        return STACK_UNSAFE;
    checker->depth = 0;
    checker->top = top;
    checker->is_unsafe = checker->has_left_libc = checker->is_in_handler = false;
    bool is_whole = dwfl_getthread_frames(checker->dwfl, thread->id, visit_frame, checker) == 0;
    if (checker->is_unsafe || (!is_whole && !checker->has_left_libc))
        return STACK_UNSAFE;
    /* A signal stack may have no room, and what a handler has interrupted must be known. */
    if (checker->is_in_handler && (!is_whole || !is_on_own_stack(checker, thread)))
        return STACK_UNSAFE;
    return is_whole ? STACK_SAFE : STACK_SAFE_AS_FAR_AS_SEEN;
}
