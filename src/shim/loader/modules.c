#include "shim/loader/modules.h"

#include "common/loaded_elf.h"
#include "common/proc_text.h"
#include "shim/base/key_index.h"
#include "shim/base/lock.h"
#include "shim/base/pool.h"
#include "shim/loader/elf_object.h"
#include "shim/loader/load_lock.h"
#include "shim/loader/next.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

union found_object {
    struct elf_found_object object;
    char room[ELF_FOUND_OBJECT_SIZE];
};

enum { PATH_CHUNK = 64 << 10 };

uint8_t modules_loaded[RECORD_MAX_MODULES];
uint32_t modules_generation, modules_absent;
bool modules_have_python;

POOL_DEFINE(modules, struct module, 6, RECORD_MAX_MODULES);
static int (*finder)(void *, union found_object *);
static modules_watcher *watch_free;
static uint32_t failures;
static char *path_space, *path_space_end;

void modules_connect(void *find_object, modules_watcher *watcher)
{
    watch_free = watcher;
    finder = (int (*)(void *, union found_object *))find_object;
    if (!finder)
        modules_find_all();
}

uint32_t modules_count(void)
{
    return pool_count(&modules);
}

const struct module *modules_at(uint32_t id)
{
    return pool_at(&modules, id);
}

struct path_search {
    uintptr_t address;
    char *path;
    bool is_found;
};

static bool examine_mapping(const char *line, void *context)
{
    struct path_search *search = context;
    struct proc_text_mapping mapping;
    search->is_found = proc_text_mapping(line, &mapping) && *mapping.path == '/' &&
                       search->address >= mapping.start && search->address < mapping.end &&
                       emit_string(search->path, PATH_MAX, "%s", mapping.path);
    return !search->is_found;
}

static bool read_link(const char *link, char *path)
{
    const long length = OS_CALL(SYS_readlinkat, AT_FDCWD, link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    return length > 0;
}

/* Finds the path of the module's file. `path` holds PATH_MAX. The first way needs no descriptor,
 * but fails if the code is not one mapping, or once the main thread has ended. */
static bool path_from_maps(const struct record_module *module, char *path)
{
    static char text[2 * PATH_MAX];
    struct path_search search = {module->start, path, false};
    emit_string(text, sizeof text, "/proc/self/map_files/%lx-%lx", module->text_start,
                module->text_end);
    if (read_link(text, path))
        return true;
    os_read_lines("/proc/thread-self/maps", text, sizeof text, examine_mapping, &search);
    return search.is_found;
}

/* The loader's name is empty for the program, and may be relative to a folder since left. */
static void find_path(const struct elf_object *object, const struct record_module *module,
                      char *path)
{
    const uintptr_t start = module->start;
    const char *name = object->name;
    /* With no AT_BASE the loader was run as a command, and /proc/self/exe is the loader. */
    if (!name[0] && getauxval(AT_BASE) &&
        (read_link("/proc/self/exe", path) || read_link("/proc/thread-self/exe", path)))
        return;
    bool is_lasting = name[0] == '/' && strncmp(name, "/proc/", 6) != 0;
    if (elf_object_unlisted_at(start)) {
        emit_string(path, PATH_MAX, "%s", name);
        return;
    }
    if (!is_lasting && start != getauxval(AT_SYSINFO_EHDR) && path_from_maps(module, path))
        return;
    struct emitter out = emit_into(path, PATH_MAX);
    if (start == getauxval(AT_SYSINFO_EHDR))
        emit_format(&out, "[vdso]");
    else
        os_absolute_path(&out, name[0] ? name : (const char *)getauxval(AT_EXECFN));
    emit_terminate(&out);
}

static void read_build_id(struct record_module *record, const Elf64_Phdr *segment)
{
    const uintptr_t start = record->bias + segment->p_vaddr;
    const size_t size = segment->p_memsz < OS_SMALLEST_PAGE ? segment->p_memsz : OS_SMALLEST_PAGE;
    if (size && os_is_readable(start) && os_is_readable((start + size - 1) & -4UL))
        loaded_elf_find_build_id(
            record, (struct loaded_elf_notes){(const uint8_t *)start, size, segment->p_align});
}

static bool read_at(int file, void *buffer, size_t size, uint64_t offset)
{
    return OS_CALL(SYS_lseek, file, offset, SEEK_SET) >= 0 &&
           os_read(file, buffer, size) == (long)size;
}

static bool is_loaded_part(const struct elf_object *object, const Elf64_Shdr *section)
{
    for (const Elf64_Phdr *segment = object->segments;
         segment < object->segments + object->segment_count; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_R &&
            section->sh_addr >= segment->p_vaddr &&
            section->sh_addr + section->sh_size <= segment->p_vaddr + segment->p_memsz)
            return true;
    return false;
}

struct description {
    struct module *module;
    const struct elf_object *object;
};

/* Only the file's section headers tell where it is. */
static void find_eh_frame(void *context)
{
    struct module *module = ((struct description *)context)->module;
    const struct elf_object *object = ((struct description *)context)->object;
    static Elf64_Ehdr header;
    static Elf64_Shdr names, section;
    char name[sizeof ".eh_frame"];
    int file = os_open(module->path, O_RDONLY | O_NONBLOCK, 0);
    if (file < 0)
        return;
    bool has_names =
        read_at(file, &header, sizeof header, 0) &&
        read_at(file, &names, sizeof names, header.e_shoff + header.e_shstrndx * sizeof names);
    for (unsigned i = 0; has_names && i < header.e_shnum && !module->eh_frame; i++) {
        if (read_at(file, &section, sizeof section, header.e_shoff + i * sizeof section) &&
            read_at(file, name, sizeof name, names.sh_offset + section.sh_name) &&
            memcmp(name, ".eh_frame", sizeof name) == 0 && is_loaded_part(object, &section)) {
            module->eh_frame = (const uint8_t *)(object->bias + section.sh_addr);
            module->eh_frame_end = module->eh_frame + section.sh_size;
        }
    }
    os_close(file);
}

static void describe(struct module *module, const struct elf_object *object, char *path)
{
    *module = (struct module){.path = path, .is_shim = elf_object_is_shim(object->dynamic)};
    module->is_loader = object->bias && object->bias == elf_object_loader_bias();
    module->dynamic = object->dynamic;
    module->is_python = elf_object_symbol(object, MODULES_PYTHON_SYMBOL);
    if (module->is_python)
        __atomic_store_n(&modules_have_python, true, __ATOMIC_RELAXED);
    struct record_module *record = &module->record;
    record->bias = object->bias;
    record->is_main = !object->name[0];
    loaded_elf_measure(record, object->segments, object->segment_count, os_page_size());
    for (unsigned i = object->segment_count; i-- > 0;) {
        const Elf64_Phdr *segment = &object->segments[i];
        if (segment->p_type == PT_GNU_EH_FRAME)
            module->eh_frame_hdr = (const void *)(object->bias + segment->p_vaddr);
        else if (segment->p_type == PT_NOTE && !record->build_id_size)
            read_build_id(record, segment);
    }
    find_path(object, record, path);
    if (!module->eh_frame_hdr)
        os_with_files(find_eh_frame, &(struct description){module, object});

    struct stat status;
    if (!record->build_id_size && OS_CALL(SYS_newfstatat, AT_FDCWD, path, &status, 0) == 0) {
        record->file_size = (uint64_t)status.st_size;
        record->file_time = (uint64_t)status.st_mtime;
    }
    if (!record->is_main)
        next_find_operators(object, module->operators_new);
}

static uint32_t find_loaded(uintptr_t bias, const char *loader_name)
{
    for (uint32_t id = modules_count(); id > 0; id--) {
        if (__atomic_load_n(&modules_loaded[id], __ATOMIC_ACQUIRE) &&
            modules_at(id)->record.bias == bias && modules_at(id)->loader_name == loader_name)
            return id;
    }
    return 0;
}

/* A library that comes back to the same place gets its old id, so reloading uses no memory. */
static uint32_t find_twin(const struct module *module)
{
    /* Compared first, since they lie close together. */
    static uint16_t path_hashes[RECORD_MAX_MODULES];
    uint64_t key = key_mix_text(0, module->path);
    path_hashes[*modules.count + 1] = (uint16_t)key;
    for (uint32_t id = *modules.count; id > 0; id--) {
        if (path_hashes[id] != (uint16_t)key)
            continue;
        const struct module *old = modules_at(id);
        if (!modules_loaded[id] && memcmp(&old->record, &module->record, sizeof old->record) == 0 &&
            strcmp(old->path, module->path) == 0)
            return id;
    }
    return 0;
}

static void toggle_absent(uint32_t id)
{
    __atomic_fetch_xor(&modules_absent, (uint32_t)key_mix(key_mix(1, id), id), __ATOMIC_RELEASE);
}

static void set_loaded(uint32_t id, bool loaded)
{
    if (!loaded && modules_loaded[id])
        toggle_absent(id);
    __atomic_store_n(&modules_loaded[id], loaded, __ATOMIC_RELEASE);
    __atomic_store_n(&modules_generation, modules_generation + 1, __ATOMIC_RELEASE);
}

static uint32_t add(const struct elf_object *object)
{
    if (path_space_end - path_space < PATH_MAX) {
        path_space = os_map(PATH_CHUNK);
        path_space_end = path_space ? path_space + PATH_CHUNK : NULL;
    }
    struct module *module = pool_prepare(&modules);
    if (!module || !path_space)
        return 0;
    describe(module, object, path_space);
    uint32_t id = find_twin(module);
    const bool has_returned = id;
    if (!id) {
        path_space += strlen(path_space) + 1;
        id = pool_commit(&modules);
    }
    ((struct module *)pool_at(&modules, id))->loader_name = object->name;

    /* Watching the name's free catches every unload, also libc's own, which bypass dlclose. */
    if (!module->record.is_main && !watch_free(object->name, id))
        return 0;
    if (has_returned)
        toggle_absent(id);
    set_loaded(id, true);
    return id;
}

static uint32_t find_or_add(const struct elf_object *object)
{
    if (!lock_acquire(&lock_tables))
        return 0;
    uint32_t id = find_loaded(object->bias, object->name);
    if (!id && !(id = add(object)))
        __atomic_fetch_add(&failures, 1, __ATOMIC_RELAXED);
    lock_release(&lock_tables);
    return id;
}

struct search {
    uintptr_t address;
    struct elf_object *object;
};

static int match_object(struct dl_phdr_info *info, size_t size, void *context)
{
    const struct search *search = context;
    const Elf64_Dyn *dynamic = NULL;
    bool holds = false;
    (void)size;
    for (const Elf64_Phdr *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC)
            dynamic = (const Elf64_Dyn *)start;
        holds |= segment->p_type == PT_LOAD && search->address - start < segment->p_memsz;
    }
    if (holds) {
        elf_object_open(search->object, info->dlpi_addr, info->dlpi_name, dynamic);
        search->object->segments = info->dlpi_phdr;
        search->object->segment_count = info->dlpi_phnum;
    }
    return holds;
}

static uint32_t find_known(uintptr_t address)
{
    uint32_t id = modules_count();
    while (id && !(__atomic_load_n(&modules_loaded[id], __ATOMIC_ACQUIRE) &&
                   address >= modules_at(id)->record.start && address < modules_at(id)->record.end))
        id--;
    return id;
}

static __attribute__((noinline)) uint32_t find_in_list(uintptr_t address)
{
    struct elf_object object;
    struct search search = {address, &object};
    const bool needs_lock = !thread_self.holds_load_lock;
    if (needs_lock && !load_lock_try_list())
        return 0;
    const bool is_found = elf_object_iterate(match_object, &search);
    if (needs_lock)
        load_lock_release_list();
    return is_found ? find_or_add(&object) : 0;
}

uint32_t modules_find(uintptr_t address)
{
    struct elf_object object;
    union found_object found = {.object.link = elf_object_unlisted_at(address)};
    if (!found.object.link && !finder)
        return find_known(address) ?: find_in_list(address);
    if (!found.object.link && finder((void *)address, &found) != 0)
        return 0;
    uint32_t id = find_loaded(found.object.link->l_addr, found.object.link->l_name);
    if (id)
        return id;
    elf_object_open_link(&object, found.object.link);
    return elf_object_find_segments(&object) ? find_or_add(&object) : 0;
}

void modules_find_program(void)
{
    static bool has_looked;
    if (!__atomic_exchange_n(&has_looked, true, __ATOMIC_RELAXED))
        modules_find(getauxval(AT_ENTRY));
}

static int add_object(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size, (void)context;
    for (unsigned i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_LOAD && info->dlpi_phdr[i].p_flags & PF_X)
            modules_find(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
    return 0;
}

void modules_find_all(void)
{
    elf_object_iterate(add_object, NULL);
}

static bool is_still_loaded(const struct module *module)
{
    union found_object found;
    struct elf_object object;
    struct search search = {module->record.start, &object};
    if (module->is_shim)
        return true;
    if (finder)
        return finder((void *)search.address, &found) == 0 &&
               found.object.link->l_name == module->loader_name;
    return elf_object_iterate(match_object, &search) && object.name == module->loader_name;
}

void modules_find_unloaded(void)
{
    for (uint32_t id = modules_count(); id > 0; id--) {
        if (__atomic_load_n(&modules_loaded[id], __ATOMIC_ACQUIRE) &&
            !modules_at(id)->record.is_main && !is_still_loaded(modules_at(id)) &&
            lock_acquire(&lock_tables)) {
            set_loaded(id, false);
            lock_release(&lock_tables);
        }
    }
}

uint32_t modules_failures(void)
{
    return __atomic_load_n(&failures, __ATOMIC_RELAXED);
}

void modules_unloaded(uint32_t id)
{
    set_loaded(id, false);
}
