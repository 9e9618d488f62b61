#include "process/attach/image.h"

#include <libelf.h>
#include <link.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/attach_request.h"
#include "util/intern.h"

#define START_UP_TIME (2000 * MILLISECOND)

/* The limits keep a list that changes as we read it from leading in a circle. */
enum {
    PAGE = 4096,
    MOST_ENTRIES = 256,
    MOST_LINKS = 1 << 16,
    MOST_SHIM_PAGES = 1024,
    HIDDEN_VERSION = 0x8000,
    LIST_ATTEMPTS = 200,
    RETRY_MICROSECONDS = 2000,
};

bool image_fetch(const struct image *image, uint64_t address, void *buffer, size_t size)
{
    const struct iovec here = {buffer, size}, there = {(void *)address, size};
    const bool is_whole = process_vm_readv(image->reader, &here, 1, &there, 1, 0) == (ssize_t)size;
    if (!is_whole)
        memset(buffer, 0, size);
    return is_whole;
}

static uint32_t fetch_word(const struct image *image, uint64_t table, uint64_t index)
{
    uint32_t word;
    image_fetch(image, table + index * sizeof(word), &word, sizeof(word));
    return word;
}

/* Interned, and empty if it cannot be read. */
static const char *image_string(const struct image *image, uint64_t address)
{
    char text[2 * PAGE + 1] = "";
    size_t first = PAGE - address % PAGE;
    if (image_fetch(image, address, text, first) && !memchr(text, '\0', first))
        image_fetch(image, address + first, text + first, PAGE);
    return intern(text);
}

static struct image_object open_object(const struct image *image, uint64_t bias, uint64_t dynamic)
{
    struct image_object object = {.bias = bias, .dynamic = dynamic};
    Elf64_Dyn entry;
    for (size_t i = 0;
         i < MOST_ENTRIES &&
         image_fetch(image, dynamic + i * sizeof(entry), &entry, sizeof(entry)) && entry.d_tag;
         i++) {
        /* The loader adds the bias in place, unless the section is read-only. */
        uint64_t address = entry.d_un.d_ptr + (entry.d_un.d_ptr < bias ? bias : 0);
        if (entry.d_tag == DT_SYMTAB)
            object.symbols = address;
        if (entry.d_tag == DT_STRTAB)
            object.strings = address;
        if (entry.d_tag == DT_VERSYM)
            object.versions = address;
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
    image_fetch(image, object->symbols + index * sizeof(symbol), &symbol, sizeof(symbol));
    Elf64_Half version = 0;
    if (object->versions)
        image_fetch(image, object->versions + index * sizeof(version), &version, sizeof(version));
    if (symbol.st_shndx == SHN_UNDEF || version & HIDDEN_VERSION ||
        strcmp(image_string(image, object->strings + symbol.st_name), name) != 0)
        return (struct image_symbol){0};
    return (struct image_symbol){symbol.st_value + object->bias, symbol.st_size,
                                 ELF64_ST_TYPE(symbol.st_info)};
}

static struct image_symbol image_symbol(const struct image *image,
                                        const struct image_object *object, const char *name)
{
    struct image_symbol found = {0};
    uint32_t head[4];
    if (!object->hash || !image_fetch(image, object->hash, head, sizeof(head)) || !head[0])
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

/* A program may have a copy of one of libc's variables, and that copy is the one in use. */
struct image_symbol image_import(const struct image *image, const char *name)
{
    const struct image_symbol found = image_symbol(image, &image->libc, name);
    if (found.type == STT_OBJECT && defines(image, &image->program, name))
        return image_symbol(image, &image->program, name);
    return found.address ? found : image_symbol(image, &image->loader, name);
}

uint64_t image_allocator_function(const struct image *image, const char *name)
{
    return image_symbol(image, &image->allocator, name).address;
}

/* The first segment of that type and with those flags, of the library whose header is at `base`. */
static Elf64_Phdr find_segment(const struct image *image, uint64_t base, uint32_t type,
                               uint32_t flags)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    image_fetch(image, base, &header, sizeof(header));
    for (size_t i = 0; i < header.e_phnum && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0; i++)
        if (image_fetch(image, base + header.e_phoff + i * sizeof(segment), &segment,
                        sizeof(segment)) &&
            segment.p_type == type && (segment.p_flags & flags) == flags)
            return segment;
    return (Elf64_Phdr){0};
}

/* The end of the last page of an object's code, if the code leaves that much of it unused; or 0. */
static uint64_t find_spare_code(const struct image *image, const struct image_object *object)
{
    const Elf64_Phdr code = find_segment(image, object->bias, PT_LOAD, PF_X);
    const uint64_t end = object->bias + code.p_vaddr + code.p_memsz, unused = -end % PAGE;
    return code.p_memsz && unused >= IMAGE_SPARE_CODE ? end + unused - IMAGE_SPARE_CODE : 0;
}

bool image_is_libc_code(const struct image *image, uint64_t address)
{
    return address - image->libc_code < image->libc_code_size;
}

/* libc describes its private fields for debuggers, each as its bits, count and offset. */
static uint32_t find_field(const struct image *image, const char *name)
{
    const uint64_t description = image_symbol(image, &image->libc, name).address;
    return description ? fetch_word(image, description, 2) : 0;
}

struct survey {
    bool has_malloc, has_own_malloc, has_preloaded_shim;
};

static void note_object(struct image *image, struct image_object object, const char *name,
                        struct survey *survey)
{
    if (!*name)
        image->program = object;
    survey->has_preloaded_shim |= defines(image, &object, "heapsamp_record_alloc");
    if (!survey->has_malloc && defines(image, &object, "malloc")) {
        survey->has_malloc = true;
        image->allocator = object;
        survey->has_own_malloc = !*name;
    }
    if (!image->libc.dynamic && defines(image, &object, "gnu_get_libc_version"))
        image->libc = object;
}

/* Other threads load and unload meanwhile. False if the list did not hold together, or if the
 * loader is at work on it: libc may then not be relocated yet. */
static bool walk_list(struct image *image, struct survey *survey)
{
    struct r_debug debug;
    struct link_map link;
    image_fetch(image, image->debug, &debug, sizeof(debug));
    uint64_t at = (uint64_t)debug.r_map, before = 0;
    for (int i = 0; at && i < MOST_LINKS; i++, before = at, at = (uint64_t)link.l_next) {
        if (!image_fetch(image, at, &link, sizeof(link)) || (uint64_t)link.l_prev != before)
            return false;
        note_object(image, open_object(image, link.l_addr, (uint64_t)link.l_ld),
                    image_string(image, (uint64_t)link.l_name), survey);
    }
    return before && !at && debug.r_state == RT_CONSISTENT;
}

static bool read_list(struct image *image, struct survey *survey)
{
    for (int i = 0; i < LIST_ATTEMPTS && image_is_current(image); i++, usleep(RETRY_MICROSECONDS))
        if (walk_list(image, survey))
            return true;
    return false;
}

/* A shim that has once been started has taken over this symbol for good. */
void image_find_shim(struct image *image)
{
    const uint64_t hook = image_symbol(image, &image->libc, "dl_iterate_phdr").address;
    image->shim_entry = 0;
    for (uint64_t i = 0; i < MOST_SHIM_PAGES && !image_is_libc_code(image, hook); i++) {
        const uint64_t base = (hook / PAGE - i) * PAGE,
                       dynamic = find_segment(image, base, PT_DYNAMIC, 0).p_vaddr;
        if (dynamic) {
            const struct image_object shim = open_object(image, base, base + dynamic);
            image->shim_entry = image_symbol(image, &shim, ATTACH_ENTRY).address;
            return;
        }
    }
}

/* `*base` is the address of the loader's ELF header, or if there is no loader, the program's. */
static struct error *read_auxiliary_vector(struct image *image, uint64_t *base, bool *has_loader)
{
    struct process_ids threads = {0};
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
    if (!image_fetch(image, image->random_address, image->random, sizeof(image->random)))
        return error_new("it is ending, or is a thread of the kernel");
    *has_loader = values[AT_BASE];
    *base = values[AT_BASE] ?: values[AT_PHDR] & -(uint64_t)PAGE;
    return NULL;
}

bool image_is_current(const struct image *image)
{
    uint64_t now[COUNT_OF(image->random)];
    return image_fetch(image, image->random_address, now, sizeof(now)) &&
           memcmp(now, image->random, sizeof(now)) == 0;
}

bool image_follow(struct image *image)
{
    struct process_ids threads = {0};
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
    const pid_t parent = (pid_t)process_status_number(image->pid, "PPid", 10);
    if (syscall(SYS_kcmp, image->pid, parent, KCMP_VM, 0, 0) == 0)
        return error_new("it shares its memory with its parent, as after vfork");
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
    if (image->debug && !read_list(image, &survey))
        return error_new("its loader stays busy; try again later");
    if (!image->libc.dynamic)
        return error_new("it does not run on glibc, which libheapsamp.so needs");
    *may_be_starting = false;
    image->thread_id_offset = find_field(image, "_thread_db_pthread_tid");
    if (!image->thread_id_offset)
        return error_new("its glibc is older than 2.34; restart it with 'heapsamp run'");
    const Elf64_Phdr code = find_segment(image, image->libc.bias, PT_LOAD, PF_X);
    image->libc_code = image->libc.bias + code.p_vaddr;
    image->libc_code_size = code.p_memsz;
    image->spare_code = find_spare_code(image, &image->libc) ?: find_spare_code(image, &image->loader) ?: find_spare_code(image, &image->program);
    if (!image->spare_code ||
        find_field(image, "_thread_db_pthread_list") < ATTACH_TLS_OFFSET + ATTACH_TLS_SIZE)
        return error_new("its glibc has no room for the profiler; restart it with 'heapsamp run'");
    image_find_shim(image);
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
    for (const uint64_t deadline = process_now() + START_UP_TIME;; usleep(RETRY_MICROSECONDS)) {
        struct process process;
        bool may_be_starting;
        *image = (struct image){.pid = pid};
        struct error *error = read_once(image, &may_be_starting);
        /* What was read across an exec means nothing. */
        if (image->random[0] && !image_is_current(image)) {
            error_free(error);
            error = error_new("it keeps running other programs, or is ending");
            may_be_starting = true;
        }
        if (!error || !may_be_starting || !process_read(pid, &process) || process_now() > deadline)
            return error;
        error_free(error);
    }
}
