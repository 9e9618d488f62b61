#include "symbol/find/search.h"

#include <dirent.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "symbol/dwarf/dwp.h"
#include "util/intern.h"
#include "util/text.h"

/* Where a system keeps its debug files. This machine's root is "". */
static const char *debug_folder_in(const char *root)
{
    return (*root ? NULL : getenv("HEAPSAMP_DEBUG_DIR")) ?: "/usr/lib/debug";
}

/* Paths to try, in order. */
struct candidates {
    VECTOR(const char *) paths;
    /* The user's folders, a container's root, and "" for this machine's. */
    VECTOR(const char *) roots;
};

/* The length of "/proc/PID/root" in the path of a module of a running container, or 0. */
static int container_root_length(const char *path)
{
    int length = 0;
    sscanf(path, "/proc/%*[0-9]/root%n", &length);
    return length;
}

static struct candidates candidates_for(const struct search *search, const struct module *module)
{
    struct candidates candidates = {0};
    vector_append(&candidates.roots, search->folders.items, search->folders.count);
    if (container_root_length(module->path))
        vector_push(&candidates.roots,
                    intern_bytes(module->path, container_root_length(module->path)));
    vector_push(&candidates.roots, "");
    return candidates;
}

static void candidates_free(struct candidates *candidates)
{
    vector_free(&candidates->paths);
    vector_free(&candidates->roots);
}

/* A link to an absolute path means that path within the root. */
static void add_within(struct candidates *candidates, const char *root, const char *path)
{
    path = intern_format("%s/%s", root, path + (*path == '/'));
    char target[PATH_MAX];
    ssize_t length = *root ? readlink(path, target, sizeof(target)) : 0;
    if (length > 0 && *target == '/')
        vector_push(&candidates->paths, intern_format("%s%.*s", root, (int)length, target));
    vector_push(&candidates->paths, path);
}

static const char *build_id_path(const char *folder, const char *build_id, const char *ending)
{
    return intern_format("%s/.build-id/%.2s/%s%s", folder, build_id,
                         build_id + strnlen(build_id, 2), ending);
}

/* A root may be a system's, or itself a store of debug files. */
static void add_debug_files_by_id(struct candidates *candidates, const char *root, const char *id)
{
    if (id && *root)
        add_within(candidates, root, build_id_path("", id, ".debug"));
    if (id)
        add_within(candidates, root, build_id_path(debug_folder_in(root), id, ".debug"));
}

static const char *real_path(const char *path)
{
    char *real = container_root_length(path) ? NULL : realpath(path, NULL);
    path = intern(real ?: path);
    free(real);
    return path;
}

static void scan_folder(struct search *search, const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        char *path = memory_format("%s/%s", folder, entry->d_name);
        struct elf_file file;
        const char *id = elf_file_open(path, &file) ? supplement_id_of(&file) : NULL;
        if (id) {
            /* Of a stripped binary and its debug file, the latter tells more. */
            uint64_t *known = map_at(&search->file_of_build_id, (uintptr_t)id);
            if (!*known || elf_file_has_debug_info(&file)) {
                vector_push(&search->folder_files, file.path);
                *known = search->folder_files.count;
            }
        }
        elf_file_close(&file);
        free(path);
    }
    closedir(listing);
}

/* Opens a file of any name in the folders, such as "server.old", that has the build ID. */
static bool open_renamed(struct search *search, const char *build_id, struct elf_file *file)
{
    if (!build_id)
        return false;
    for (size_t i = 0; !search->scanned && i < search->folders.count; i++)
        scan_folder(search, search->folders.items[i]);
    search->scanned = true;
    uint64_t known = map_get(&search->file_of_build_id, (uintptr_t)build_id);
    return known && elf_file_open(search->folder_files.items[known - 1], file);
}

static bool open_fetched(struct search *search, enum debuginfod_kind kind, const char *build_id,
                         const char *name, struct elf_file *file)
{
    if (search->is_offline)
        return false;
    const char *path = debuginfod_fetch(&search->debuginfod, kind, build_id, text_basename(name));
    if (path && elf_file_open(path, file) && supplement_id_of(file) != build_id)
        elf_file_close(file);
    return file->elf;
}

/* A memory map marks a file that was replaced or removed while it was mapped. */
static const char deleted_mark[] = " (deleted)";

static const char *plain_path(const struct module *module)
{
    size_t length = strlen(module->path);
    return text_ends_with(module->path, deleted_mark)
               ? intern_bytes(module->path, length - strlen(deleted_mark))
               : module->path;
}

/* The path as the program saw it. */
static const char *own_path(const struct module *module)
{
    return plain_path(module) + container_root_length(module->path);
}

static struct error *check_identity(const struct module *module, const struct elf_file *file)
{
    static const char advice[] = "pass --binary-dir with the old build";
    if (module->build_id && file->build_id != module->build_id)
        return error_new("%s was rebuilt after this profile (build ID %.8s, now %.8s); %s",
                         file->path, module->build_id, file->build_id ?: "none", advice);
    if (module->build_id)
        return NULL;
    if (module->size && (module->size != file->size || module->mtime != file->mtime))
        return error_new("%s was rebuilt after this profile (it has no build ID, and its %s "
                         "differs); %s, copied with cp -p",
                         file->path, module->size != file->size ? "size" : "time", advice);
    if (!module->size && file->path != module->path && file->path == plain_path(module))
        return error_new("%s was replaced while the program ran; %s", file->path, advice);
    return NULL;
}

struct error *search_binary(struct search *search, const struct module *module,
                            struct elf_file *binary)
{
    const char *path = plain_path(module);
    struct candidates candidates = {0};
    for (size_t i = 0; i < search->folders.count; i++) {
        const char *folder = search->folders.items[i];
        add_within(&candidates, folder, own_path(module));
        add_within(&candidates, folder, text_basename(path));
        if (module->build_id)
            add_within(&candidates, folder, build_id_path("", module->build_id, ""));
    }
    vector_push(&candidates.paths, path);

    struct error *mismatch = NULL;
    int cause = 0;
    *binary = (struct elf_file){0};
    for (size_t i = 0; !binary->elf && i < candidates.paths.count; i++) {
        if (!elf_file_open(candidates.paths.items[i], binary)) {
            cause = errno;
            continue;
        }
        struct error *error = check_identity(module, binary);
        if (error)
            elf_file_close(binary);
        if (mismatch)
            error_free(error);
        else
            mismatch = error;
    }
    candidates_free(&candidates);
    if (binary->elf || open_renamed(search, module->build_id, binary) ||
        open_fetched(search, DEBUGINFOD_BINARY, module->build_id, path, binary)) {
        error_free(mismatch);
        return NULL;
    }
    return mismatch
               ?: error_new("%s: %s, so its frames have no names; pass --binary-dir with a copy",
                            path, cause == ENOEXEC ? "not an ELF file" : strerror(cause));
}

static void add_beside(struct candidates *candidates, const char *binary, const char *link)
{
    const char *folder = intern_folder(real_path(binary));
    vector_push(&candidates->paths, intern_format("%s%s", folder, link));
    vector_push(&candidates->paths, intern_format("%s.debug/%s", folder, link));
    vector_push(&candidates->paths, intern_format("%s%s%s", debug_folder_in(""), folder, link));
}

static void add_by_link(struct candidates *candidates, const struct module *module,
                        const struct elf_file *binary, const char *link)
{
    add_beside(candidates, binary->path, link);
    if (binary->path != plain_path(module))
        add_beside(candidates, plain_path(module), link);
    for (size_t i = 0; i < candidates->roots.count; i++)
        add_within(candidates, candidates->roots.items[i],
                   intern_format("%s%s%s", debug_folder_in(candidates->roots.items[i]),
                                 intern_folder(own_path(module)), link));
}

/* A stripped copy of the binary has its build ID too, and must not end the search. The first that
 * still has symbols is noted, in case nothing better turns up. */
static void close_unless_dwarf(struct elf_file *file, const char **with_symbols)
{
    if (elf_file_has_debug_info(file))
        return;
    if (!*with_symbols && elf_file_section(file, ".symtab"))
        *with_symbols = file->path;
    elf_file_close(file);
}

bool search_debug_file(struct search *search, const struct module *module,
                       const struct elf_file *binary, struct elf_file *debug)
{
    const char *build_id = binary->elf ? binary->build_id : module->build_id;
    GElf_Word checksum = 0;
    const char *link = binary->elf ? dwelf_elf_gnu_debuglink(binary->elf, &checksum) : NULL;
    struct candidates candidates = candidates_for(search, module);
    for (size_t i = 0; i < candidates.roots.count; i++) {
        add_debug_files_by_id(&candidates, candidates.roots.items[i], build_id);
        if (link && i < search->folders.count)
            add_within(&candidates, candidates.roots.items[i], link);
    }
    if (link)
        add_by_link(&candidates, module, binary, link);
    if (build_id && binary->path != plain_path(module))
        vector_push(&candidates.paths, plain_path(module));

    const char *with_symbols = NULL;
    *debug = (struct elf_file){0};
    for (size_t i = 0; !debug->elf && i < candidates.paths.count; i++) {
        if (elf_file_open(candidates.paths.items[i], debug) &&
            (build_id ? debug->build_id != build_id : elf_file_checksum(debug) != checksum))
            elf_file_close(debug);
        close_unless_dwarf(debug, &with_symbols);
    }
    candidates_free(&candidates);
    if (!debug->elf && open_renamed(search, build_id, debug))
        close_unless_dwarf(debug, &with_symbols);
    return debug->elf ||
           open_fetched(search, DEBUGINFOD_DEBUG_FILE, build_id, module->path, debug) ||
           (with_symbols && elf_file_open(with_symbols, debug));
}

bool search_supplement(struct search *search, const struct module *module,
                       const struct elf_file *user, struct supplement wanted,
                       struct elf_file *found, const char **other)
{
    struct candidates candidates = candidates_for(search, module);
    if (*wanted.path != '/') {
        vector_push(&candidates.paths,
                    intern_format("%s%s", intern_folder(real_path(user->path)), wanted.path));
        vector_push(&candidates.paths,
                    intern_format("%s%s", intern_folder(own_path(module)), wanted.path));
    }
    for (size_t i = 0; i < candidates.roots.count; i++) {
        const char *root = candidates.roots.items[i];
        add_within(&candidates, root, wanted.path);
        add_debug_files_by_id(&candidates, root, wanted.id);
        /* The folder may be a copy of /usr/lib/debug, or of the one that holds .dwz. */
        if (*root)
            add_within(&candidates, root,
                       strstr(wanted.path, ".dwz/") ?: text_basename(wanted.path));
    }
    *found = (struct elf_file){0};
    for (size_t i = 0; !found->elf && i < candidates.paths.count; i++)
        if (elf_file_open(candidates.paths.items[i], found) &&
            supplement_id_of(found) != wanted.id) {
            *other = found->path;
            elf_file_close(found);
        }
    candidates_free(&candidates);
    return found->elf || open_renamed(search, wanted.id, found) ||
           open_fetched(search, DEBUGINFOD_DEBUG_FILE, wanted.id, wanted.path, found);
}

bool search_package(struct search *search, const struct module *module,
                    const struct elf_file *binary, const struct elf_file *debug, uint64_t unit,
                    struct elf_file *package)
{
    struct candidates candidates = candidates_for(search, module);
    const char *name = intern_format("%s.dwp", own_path(module));
    for (size_t i = 0; i < 2; i++) {
        const char *path = (i ? debug : binary)->path;
        if (!path)
            continue;
        vector_push(&candidates.paths, intern_format("%s.dwp", path));
        vector_push(&candidates.paths,
                    intern_format("%s%s", intern_folder(real_path(path)), text_basename(name)));
    }
    for (size_t i = 0; i < candidates.roots.count; i++) {
        const char *root = candidates.roots.items[i];
        add_within(&candidates, root, name);
        add_within(&candidates, root, intern_format("%s%s", debug_folder_in(root), name));
        if (*root)
            add_within(&candidates, root, text_basename(name));
    }
    const char *other = NULL;
    *package = (struct elf_file){0};
    for (size_t i = 0; !package->elf && i < candidates.paths.count; i++)
        if (elf_file_open(candidates.paths.items[i], package) && !dwp_has_unit(package, unit)) {
            other = other ?: package->path;
            elf_file_close(package);
        }
    candidates_free(&candidates);
    return package->elf || (other && elf_file_open(other, package));
}

void search_free(struct search *search)
{
    vector_free(&search->folders);
    vector_free(&search->folder_files);
    map_free(&search->file_of_build_id);
    debuginfod_free(&search->debuginfod);
}
