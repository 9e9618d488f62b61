#include "symbol/search.h"

#include <dirent.h>
#include <elfutils/libdwelf.h>
#include <errno.h>

#include "util/intern.h"
#include "util/text.h"

static const char system_debug_folder[] = "/usr/lib/debug";

struct candidates {
    VECTOR(const char *) paths;
};

static void add_by_build_id(struct candidates *candidates, const char *folder, const char *build_id,
                            const char *ending)
{
    if (build_id && strlen(build_id) > 2)
        vector_push(&candidates->paths, intern_format("%s/.build-id/%.2s/%s%s", folder, build_id,
                                                      build_id + 2, ending));
}

static void scan_folder(struct search *search, const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        char *path = memory_format("%s/%s", folder, entry->d_name);
        struct elf_file file;
        if (elf_file_open(path, &file) && file.build_id) {
            /* Of a stripped binary and its debug file, the latter tells more. */
            uint64_t *known = map_at(&search->file_of_build_id, (uintptr_t)file.build_id);
            if (!*known || elf_file_has_debug_info(&file)) {
                vector_push(&search->folder_files, file.path);
                *known = search->folder_files.count;
            }
        }
        if (file.elf)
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

/* A memory map marks a file that was replaced or removed while it was mapped. */
static const char deleted_mark[] = " (deleted)";

static const char *plain_path(const struct module *module)
{
    size_t length = strlen(module->path);
    return text_ends_with(module->path, deleted_mark)
               ? intern_bytes(module->path, length - strlen(deleted_mark))
               : module->path;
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
        vector_push(&candidates.paths, intern_format("%s/%s", folder, path + (*path == '/')));
        vector_push(&candidates.paths, intern_format("%s/%s", folder, text_basename(path)));
        add_by_build_id(&candidates, folder, module->build_id, "");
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
    vector_free(&candidates.paths);
    if (binary->elf || open_renamed(search, module->build_id, binary)) {
        error_free(mismatch);
        return NULL;
    }
    return mismatch
               ?: error_new("%s: %s, so its frames have no names; pass --binary-dir with a copy",
                            path, cause == ENOEXEC ? "not an ELF file" : strerror(cause));
}

static void add_by_link(struct candidates *candidates, const char *binary_path, const char *link)
{
    char *real = realpath(binary_path, NULL);
    if (!real)
        return;
    int length = text_basename(real) - real;
    vector_push(&candidates->paths, intern_format("%.*s%s", length, real, link));
    vector_push(&candidates->paths, intern_format("%.*s.debug/%s", length, real, link));
    vector_push(&candidates->paths,
                intern_format("%s%.*s%s", system_debug_folder, length, real, link));
    free(real);
}

bool search_debug_file(struct search *search, const struct module *module,
                       const struct elf_file *binary, struct elf_file *debug)
{
    const char *build_id = binary->elf ? binary->build_id : module->build_id;
    GElf_Word checksum = 0;
    const char *link = binary->elf ? dwelf_elf_gnu_debuglink(binary->elf, &checksum) : NULL;
    struct candidates candidates = {0};
    for (size_t i = 0; i < search->folders.count; i++) {
        add_by_build_id(&candidates, search->folders.items[i], build_id, ".debug");
        if (link)
            vector_push(&candidates.paths, intern_format("%s/%s", search->folders.items[i], link));
    }
    add_by_build_id(&candidates, system_debug_folder, build_id, ".debug");
    if (link)
        add_by_link(&candidates, binary->path, link);

    *debug = (struct elf_file){0};
    for (size_t i = 0; !debug->elf && i < candidates.paths.count; i++)
        if (elf_file_open(candidates.paths.items[i], debug) &&
            (debug->path == binary->path ||
             (build_id ? debug->build_id != build_id : elf_file_checksum(debug) != checksum)))
            elf_file_close(debug);
    vector_free(&candidates.paths);
    return debug->elf || open_renamed(search, build_id, debug);
}

void search_free(struct search *search)
{
    vector_free(&search->folders);
    vector_free(&search->folder_files);
    map_free(&search->file_of_build_id);
}
