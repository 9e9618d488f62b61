#include "process/preflight.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "util/cursor.h"
#include "util/error.h"
#include "util/intern.h"

enum { MOST_INTERPRETERS = 4, SCRIPT_HEAD_BYTES = 256 };

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static const char *locate(const char *command)
{
    if (strchr(command, '/'))
        return is_program(command) ? command : NULL;
    for (struct cursor rest = cursor_of(getenv("PATH") ?: "/bin:/usr/bin"); !cursor_done(rest);) {
        struct cursor folder = cursor_until(&rest, ':');
        const char *path = intern_format("%.*s%s%s", (int)cursor_size(folder), folder.at,
                                         cursor_done(folder) ? "" : "/", command);
        if (is_program(path))
            return path;
    }
    return NULL;
}

static const char *interpreter_of(const char *path)
{
    char head[SCRIPT_HEAD_BYTES];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    ssize_t length = read(file, head, sizeof(head));
    close(file);
    struct cursor text = {head, head + (length > 0 ? length : 0)};
    struct cursor line = cursor_until(&text, '\n');
    if (!cursor_take(&line, "#!"))
        return NULL;
    struct cursor word = cursor_word(&line);
    const char *interpreter = intern_cursor(word);
    return is_program(interpreter) ? interpreter : NULL;
}

static const char *privilege_of(const char *path)
{
    struct stat status;
    struct statvfs file_system;
    if (stat(path, &status) != 0 ||
        (statvfs(path, &file_system) == 0 && file_system.f_flag & ST_NOSUID))
        return NULL;
    if (status.st_mode & S_ISUID && status.st_uid != getuid())
        return "is setuid";
    if (status.st_mode & S_ISGID && status.st_gid != getgid())
        return "is setgid";
    if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        return "has file capabilities";
    return NULL;
}

struct linkage {
    int class, machine; /* 0 if the file is not ELF. */
    bool has_loader, is_library, has_archive;
};

static void read_sections(Elf *elf, struct linkage *linkage)
{
    GElf_Shdr header;
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header))
            continue;
        linkage->has_archive |=
            strcmp(elf_strptr(elf, names, header.sh_name) ?: "", "heapsamp_text") == 0;
        if (header.sh_type != SHT_DYNAMIC)
            continue;
        GElf_Dyn entry;
        for (int i = 0; gelf_getdyn(elf_getdata(section, NULL), i, &entry); i++)
            linkage->is_library |= entry.d_tag == DT_SONAME;
    }
}

static struct linkage linkage_of(const char *path)
{
    struct linkage linkage = {0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return linkage;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(file, ELF_C_READ, NULL);
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header)) {
        linkage = (struct linkage){.class = gelf_getclass(elf), .machine = header.e_machine};
        GElf_Phdr segment;
        for (int i = 0; i < header.e_phnum && gelf_getphdr(elf, i, &segment); i++)
            linkage.has_loader |= segment.p_type == PT_INTERP;
        read_sections(elf, &linkage);
    }
    elf_end(elf);
    close(file);
    return linkage;
}

const char *preflight_why_unprofilable(const char *path)
{
    const char *privilege = privilege_of(path);
    if (privilege)
        return intern_format("%s %s, so the loader keeps libheapsamp.so out of it; profile a "
                             "plain copy of it",
                             path, privilege);
    const struct linkage linkage = linkage_of(path), own = linkage_of("/proc/self/exe");
    if (linkage.class && own.class &&
        (linkage.class != own.class || linkage.machine != own.machine))
        return intern_format("%s is built for another kind of processor than libheapsamp.so, so "
                             "it cannot be profiled",
                             path);
    /* The loader itself, run as a command, has no loader either. */
    if (linkage.class && !linkage.has_loader && !linkage.is_library && !linkage.has_archive)
        return intern_format(
            "%s is statically linked, so libheapsamp.so cannot be loaded into "
            "it; link it with libheapsamp.a, or look at its heap with heapsamp inspect",
            path);
    return NULL;
}

const char *preflight_locate(const char *command)
{
    const char *path = locate(command), *interpreter;
    for (int i = 0; path && i < MOST_INTERPRETERS && (interpreter = interpreter_of(path)); i++)
        path = interpreter;
    return path;
}

const char *preflight_prepare(const char *command)
{
    const char *path = preflight_locate(command);
    const char *reason = path ? preflight_why_unprofilable(path) : NULL;
    if (reason)
        error_warn("%s", reason);
    return reason;
}
