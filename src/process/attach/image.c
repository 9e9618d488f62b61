#include "process/attach/image.h"

#include <libelf.h>
#include <link.h>
#include <unistd.h>

#include "common/attach_request.h"
#include "process/remote_call.h"
#include "util/intern.h"

#define START_UP_SECONDS 2.0

/* The limits keep a list that changes as we read it from leading in a circle. */
enum {
    PAGE = 4096,
    MOST_ENTRIES = 256,
    MOST_LINKS = 1 << 16,
    MOST_CODE_BYTES = 64 << 20,
    LIST_ATTEMPTS = 200,
    RETRY_MICROSECONDS = 2000,
};

static bool fetch(const struct image *image, uint64_t address, void *buffer, size_t size)
{
    struct error *error = remote_read(image->reader, address, buffer, size);
    error_free(error);
    if (error)
        memset(buffer, 0, size);
    return !error;
}

static uint32_t fetch_word(const struct image *image, uint64_t table, uint64_t index)
{
    uint32_t word;
    fetch(image, table + index * sizeof(word), &word, sizeof(word));
    return word;
}

const char *image_string(const struct image *image, uint64_t address)
{
    char text[2 * PAGE + 1] = "";
    size_t first = PAGE - address % PAGE;
    if (fetch(image, address, text, first) && !memchr(text, '\0', first))
        fetch(image, address + first, text + first, PAGE);
    return intern(text);
}

static struct image_object open_object(const struct image *image, uint64_t bias, uint64_t dynamic)
{
    struct image_object object = {.bias = bias, .dynamic = dynamic};
    Elf64_Dyn entry;
    for (size_t i = 0;
         i < MOST_ENTRIES && fetch(image, dynamic + i * sizeof(entry), &entry, sizeof(entry)) &&
         entry.d_tag;
         i++) {
        /* The loader adds the bias in place, unless the section is read-only. */
        uint64_t address = entry.d_un.d_ptr + (entry.d_un.d_ptr < bias ? bias : 0);
        if (entry.d_tag == DT_SYMTAB)
            object.symbols = address;
        if (entry.d_tag == DT_STRTAB)
            object.strings = address;
        if (entry.d_tag == DT_GNU_HASH || (entry.d_tag == DT_HASH && !object.has_gnu_hash))
            object.hash = address;
        object.has_gnu_hash |= entry.d_tag == DT_GNU_HASH;
    }
    return object;
}

static struct image_symbol definition(const struct image *image, const struct image_object *object,
                                      uint32_t index, const char *name)
{
    Elf64_Sym symbol;
    fetch(image, object->symbols + index * sizeof(symbol), &symbol, sizeof(symbol));
    if (symbol.st_shndx == SHN_UNDEF ||
        strcmp(image_string(image, object->strings + symbol.st_name), name) != 0)
        return (struct image_symbol){0};
    bool is_offset = ELF64_ST_TYPE(symbol.st_info) == STT_TLS;
    return (struct image_symbol){symbol.st_value + (is_offset ? 0 : object->bias), symbol.st_size};
}

struct image_symbol image_symbol(const struct image *image, const struct image_object *object,
                                 const char *name)
{
    struct image_symbol found = {0};
    uint32_t head[4];
    if (!object->hash || !fetch(image, object->hash, head, sizeof(head)) || !head[0])
        return found;
    const bool is_gnu = object->has_gnu_hash;
    const uint64_t buckets = object->hash + (is_gnu ? sizeof(head) + head[2] * sizeof(uint64_t)
                                                    : 2 * sizeof(*head)),
                   chains = buckets + head[0] * sizeof(*head);
    uint32_t index = fetch_word(image, buckets, (is_gnu ? elf_gnu_hash : elf_hash)(name) % head[0]);
    for (int i = 0; index && i < MOST_ENTRIES && !found.address && !found.size; i++) {
        found = definition(image, object, index, name);
        uint32_t link = fetch_word(image, chains, is_gnu ? index - head[1] : index);
        index = !is_gnu ? link : link & 1 ? 0 : index + 1;
    }
    return found;
}

static bool defines(const struct image *image, const struct image_object *object, const char *name)
{
    return image_symbol(image, object, name).address;
}

/* The first segment of that type and with those flags, of the library whose header is at `base`. */
static Elf64_Phdr find_segment(const struct image *image, uint64_t base, uint32_t type,
                               uint32_t flags)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    fetch(image, base, &header, sizeof(header));
    for (size_t i = 0; i < header.e_phnum && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0; i++)
        if (fetch(image, base + header.e_phoff + i * sizeof(segment), &segment, sizeof(segment)) &&
            segment.p_type == type && (segment.p_flags & flags) == flags)
            return segment;
    return (Elf64_Phdr){0};
}

static void find_return_code(struct image *image)
{
    /* mov $SYS_rt_sigreturn, %rax; syscall. Unwinders know these very bytes, so they never vary. */
    static const char code[] = {0x48, (char)0xc7, (char)0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
    Elf64_Phdr text = find_segment(image, image->libc.bias, PT_LOAD, PF_X);
    size_t size = text.p_filesz < MOST_CODE_BYTES ? text.p_filesz : MOST_CODE_BYTES;
    char *copy = memory_zeroed(size + 1, 1);
    fetch(image, image->libc.bias + text.p_vaddr, copy, size);
    const char *signal_return = memmem(copy, size, code, sizeof(code)),
               *pop_rdi = memmem(copy, size, "\x5f\xc3", 2); /* The end of pop %r15; ret. */
    const uint64_t start = image->libc.bias + text.p_vaddr;
    image->signal_return = signal_return ? start + (signal_return - copy) : 0;
    image->pop_rdi = pop_rdi ? start + (pop_rdi - copy) : 0;
    image->raise = image_symbol(image, &image->libc, "raise").address;
    free(copy);
}

/* libc describes its private fields for debuggers, each as its bits, count and offset. */
static uint64_t find_tls_offset(const struct image *image)
{
    uint64_t field = image_symbol(image, &image->libc, "_thread_db_link_map_l_tls_offset").address,
             offset = 0;
    if (field)
        fetch(image, image->libc.link + fetch_word(image, field, 2), &offset, sizeof(offset));
    return offset;
}

struct survey {
    bool has_own_malloc, has_preloaded_shim;
};

static void note_object(struct image *image, struct image_object object, const char *name,
                        struct survey *survey)
{
    if (strstr(name, ATTACH_NAME_MARK) && defines(image, &object, ATTACH_ENTRY))
        image->shim = object;
    if (!survey || object.dynamic == image->shim.dynamic)
        return;
    survey->has_preloaded_shim |= defines(image, &object, "heapsamp_record_alloc");
    if (!image->allocator.dynamic && defines(image, &object, "malloc")) {
        image->allocator = object;
        survey->has_own_malloc = !*name;
    }
    if (!image->libc.dynamic && defines(image, &object, "gnu_get_libc_version"))
        image->libc = object;
}

/* Other threads load and unload meanwhile. False if the list did not hold together. */
static bool walk_list(struct image *image, struct survey *survey)
{
    struct r_debug debug;
    struct link_map link;
    fetch(image, image->debug, &debug, sizeof(debug));
    uint64_t at = (uint64_t)debug.r_map, before = 0;
    for (int i = 0; at && i < MOST_LINKS; i++, before = at, at = (uint64_t)link.l_next) {
        if (!fetch(image, at, &link, sizeof(link)) || (uint64_t)link.l_prev != before)
            return false;
        const char *name = image_string(image, (uint64_t)link.l_name);
        if (!survey && !strstr(name, ATTACH_NAME_MARK))
            continue; /* Be quick: a thread is stopped meanwhile. */
        struct image_object object = open_object(image, link.l_addr, (uint64_t)link.l_ld);
        object.link = at;
        note_object(image, object, name, survey);
    }
    return before && !at;
}

static void read_list(struct image *image, struct survey *survey)
{
    for (int i = 0; i < LIST_ATTEMPTS && !walk_list(image, survey); i++)
        usleep(RETRY_MICROSECONDS);
}

bool image_find_shim(struct image *image)
{
    for (int i = 0; i < LIST_ATTEMPTS && !image->shim.dynamic; i++)
        walk_list(image, NULL);
    return image->shim.dynamic;
}

/* `*base` is the address of the loader's ELF header, or if there is no loader, the program's. */
static struct error *read_auxiliary_vector(struct image *image, uint64_t *base, bool *has_loader)
{
    struct process_threads threads = {0};
    process_list_threads(image->pid, &threads);
    Elf64_auxv_t *vector = NULL;
    size_t size = 0;
    for (size_t i = 0; i < threads.count && !size; i++) {
        free(vector);
        vector = (Elf64_auxv_t *)process_file(image->reader = threads.items[i], "auxv", &size);
    }
    uint64_t values[AT_RANDOM + 1] = {0};
    bool is_64_bit = true;
    for (size_t i = 0; i < size / sizeof(*vector); i++) {
        is_64_bit &= vector[i].a_type <= UINT32_MAX;
        if (vector[i].a_type < COUNT_OF(values))
            values[vector[i].a_type] = vector[i].a_un.a_val;
    }
    free(vector);
    vector_free(&threads);
    if (!is_64_bit)
        return error_new("it is a 32-bit program, and libheapsamp.so is built for x86-64");
    image->random_address = values[AT_RANDOM];
    if (!fetch(image, image->random_address, image->random, sizeof(image->random)))
        return error_new("it is ending, or is a thread of the kernel");
    *has_loader = values[AT_BASE];
    *base = values[AT_BASE] ?: values[AT_PHDR] & -(uint64_t)PAGE;
    return NULL;
}

bool image_is_current(const struct image *image)
{
    uint64_t now[COUNT_OF(image->random)];
    return fetch(image, image->random_address, now, sizeof(now)) &&
           memcmp(now, image->random, sizeof(now)) == 0;
}

bool image_follow(struct image *image)
{
    struct process_threads threads = {0};
    bool is_current = image_is_current(image);
    if (!is_current)
        process_list_threads(image->pid, &threads);
    for (size_t i = 0; i < threads.count && !is_current; i++) {
        image->reader = threads.items[i];
        is_current = image_is_current(image);
    }
    vector_free(&threads);
    return is_current;
}

/* `*may_be_starting`: the error could also mean that the loader has not finished. */
static struct error *read_once(struct image *image, bool *may_be_starting)
{
    uint64_t base = 0;
    bool has_loader = false;
    *may_be_starting = true;
    TRY(read_auxiliary_vector(image, &base, &has_loader));
    uint64_t dynamic = find_segment(image, base, PT_DYNAMIC, 0).p_vaddr;
    if (dynamic)
        image->loader = open_object(image, base, base + dynamic);
    image->debug = image_symbol(image, &image->loader, "_r_debug").address;
    *may_be_starting = image->debug;
    if (!image->debug && !has_loader)
        return error_new(
            "it is statically linked, so libheapsamp.so cannot be loaded into it; link "
            "it dynamically");
    struct survey survey = {0};
    if (image->debug)
        read_list(image, &survey);
    if (!image->libc.dynamic)
        return error_new("it does not run on glibc, which libheapsamp.so needs");
    image->libc_tls_offset = find_tls_offset(image);
    find_return_code(image);
    if (!defines(image, &image->libc, "dlopen") || !image->libc_tls_offset || !image->signal_return)
        return error_new("its glibc is older than 2.34; restart it with 'heapsamp run'");
    *may_be_starting = false;
    if (survey.has_preloaded_shim)
        return error_new("it is already profiled, or was started with libheapsamp.so; use "
                         "'heapsamp watch %d' or 'heapsamp dump %d'",
                         image->pid, image->pid);
    if (survey.has_own_malloc)
        return error_new("it has its own malloc linked in, whose calls cannot be rebound; link the "
                         "allocator dynamically, or restart it with 'heapsamp run --mmap'");
    return NULL;
}

struct error *image_read(pid_t pid, struct image *image)
{
    for (;; usleep(RETRY_MICROSECONDS)) {
        struct process process;
        bool may_be_starting;
        *image = (struct image){.pid = pid};
        struct error *error = read_once(image, &may_be_starting);
        if (!error || !may_be_starting || !process_read(pid, &process) ||
            process_age(&process) > START_UP_SECONDS)
            return error;
        error_free(error);
    }
}
