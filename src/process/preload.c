#include "process/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/intern.h"
#include "util/text.h"
#include "util/vector.h"

#define SHIM_NAME "libheapsamp.so"

/* The loader splits LD_PRELOAD at the first two, and expands what follows the third. */
static const char awkward[] = " :$";

static const char *resolve(const char *path)
{
    char *real = realpath(path, NULL);
    const char *kept = intern_optional(real);
    free(real);
    return kept;
}

static const char *shim_in(const char *folder, const char *name)
{
    const char *shim = resolve(intern_format("%s/%s", folder, name));
    return shim ?: resolve(intern_format("%s/%s.1", folder, name));
}

static const char *shim_in_triplet(const char *folder, const char *name)
{
    glob_t found = {0};
    const char *shim = NULL;
    glob(intern_format("%s/../lib/*-linux-*", folder), 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && !shim; i++)
        shim = shim_in(found.gl_pathv[i], name);
    globfree(&found);
    return shim;
}

static struct error *find_shim(const char *name, const char **shim)
{
    static const char *const places[] = {".", "../lib", "../lib64"};
    const char *tool = resolve("/proc/self/exe"), *found = NULL;
    if (!tool)
        return error_new("/proc/self/exe: %s; heapsamp needs /proc", strerror(errno));
    const char *folder = intern_bytes(tool, text_basename(tool) - tool - 1);
    for (size_t i = 0; i < COUNT_OF(places) && !found; i++)
        found = shim_in(intern_format("%s/%s", folder, places[i]), name);
    found = found ?: shim_in_triplet(folder, name);
#ifdef HEAPSAMP_LIBDIR
    found = found ?: shim_in(HEAPSAMP_LIBDIR, name);
#endif
    if (!found)
        return error_new("cannot find %s in %s or %s/../lib; install the two together", name,
                         folder, folder);
    *shim = found;
    return NULL;
}

static bool make_link(const char *library, const char *folder, const char *link)
{
    struct stat status;
    mkdir(folder, S_IRWXU | S_IXGRP | S_IXOTH);
    return lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH)) &&
           (symlink(library, link) == 0 || resolve(link) == library);
}

/* The link stays, because a daemon may start children long after the tool has ended. */
static struct error *make_preloadable(const char **library)
{
    struct stat status;
    if (!strpbrk(*library, awkward) || stat(*library, &status) != 0)
        return NULL;
    const char *root = getenv("TMPDIR"), *name = text_basename(*library), *folder = NULL;
    root = root && *root == '/' && !strpbrk(root, awkward) ? root : P_tmpdir;
    for (int attempt = 1; attempt < 100; attempt++) {
        folder = intern_format("%s/heapsamp-%u-%d", root, geteuid(), attempt);
        const char *link =
            intern_format("%s/%s", folder, strpbrk(name, awkward) ? "library.so" : name);
        if (make_link(*library, folder, link)) {
            *library = link;
            return NULL;
        }
    }
    return error_new("LD_PRELOAD cannot hold the path '%s', and no link to it can be made in %s; "
                     "set TMPDIR, or move it to a path without blanks, colons and $",
                     *library, root);
}

/* Asks the loader, as ldd does. Allocators often cannot be opened with dlopen. */
static bool loader_finds(const char *library)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    pid_t pid = fork();
    if (pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        close(STDERR_FILENO);
        setenv("LD_TRACE_LOADED_OBJECTS", "1", true);
        setenv("LD_PRELOAD", library, true);
        execl("/proc/self/exe", "heapsamp", NULL);
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    VECTOR(char) listing = {0};
    char block[1024];
    for (ssize_t length; (length = read(ends[0], block, sizeof(block))) > 0;)
        vector_append(&listing, block, length);
    vector_push(&listing, '\0');
    close(ends[0]);
    if (pid > 0)
        waitpid(pid, NULL, 0);
    bool is_found = strstr(listing.items, intern_format("\t%s ", library));
    vector_free(&listing);
    return is_found;
}

static struct error *find_allocator(const char *name, const char **library)
{
    static const struct {
        const char *name, *libraries[3], *package;
    } known[] = {
        {"jemalloc", {"libjemalloc.so.2"}, "libjemalloc2"},
        {"tcmalloc", {"libtcmalloc_minimal.so.4"}, "libtcmalloc-minimal4"},
        {"mimalloc", {"libmimalloc.so.3", "libmimalloc.so.2"}, "libmimalloc-dev"},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(name, known[i].name) != 0)
            continue;
        for (const char *const *file = known[i].libraries; *file; file++) {
            *library = *file;
            if (loader_finds(*file))
                return NULL;
        }
        return error_new("%s is not installed; Debian's package is %s", name, known[i].package);
    }
    if (!strchr(name, '/') && !strstr(name, ".so"))
        return error_new("'%s' is not jemalloc, tcmalloc, mimalloc or the path of a library", name);
    *library = strchr(name, '/') ? resolve(name) : name;
    if (!*library)
        return error_new("%s: %s", name, strerror(errno));
    TRY(make_preloadable(library));
    return loader_finds(*library) ? NULL : error_new("the loader cannot load %s", name);
}

struct error *preload_set_library(const char *name, const char *allocator)
{
    const char *list = "", *library = "";
    TRY(find_shim(name, &list));
    TRY(make_preloadable(&list));
    if (allocator) {
        TRY(error_context(find_allocator(allocator, &library), "--allocator"));
        list = intern_format("%s:%s", list, library);
    }
    for (const char *rest = getenv("LD_PRELOAD") ?: ""; *rest;) {
        size_t length = strcspn(rest, " :");
        library = intern_bytes(rest, length);
        /* Two copies would each record everything. */
        if (length && !text_starts_with(text_basename(library), SHIM_NAME))
            list = intern_format("%s:%s", list, library);
        rest += length + (rest[length] != '\0');
    }
    setenv("LD_PRELOAD", list, true);
    /* Any descendant may have AddressSanitizer, which would refuse to start behind our library. */
    setenv("ASAN_OPTIONS",
           intern_format("verify_asan_link_order=0:%s", getenv("ASAN_OPTIONS") ?: ""), true);
    return NULL;
}

struct error *preload_set(const char *allocator)
{
    return preload_set_library(SHIM_NAME, allocator);
}

struct error *preload_find_shim(const char **shim)
{
    return find_shim(SHIM_NAME, shim);
}
