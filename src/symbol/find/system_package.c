#include "symbol/find/system_package.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/intern.h"
#include "util/text.h"

/* dpkg's lists of files, as NAME.list or NAME:ARCHITECTURE.list. Reading them is several times
 * quicker than asking dpkg-query, which loads the whole database. */
#define LIST_FOLDER "/var/lib/dpkg/info/"

/* A package may list under /lib what lies in /usr/lib, since they are one folder. */
static const char *without_usr(const char *path)
{
    return text_starts_with(path, "/usr/") ? path + strlen("/usr") : path;
}

static bool lists(const char *list, const char *wanted_line)
{
    FILE *file = fopen(list, "re");
    if (!file)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    bool is_listed = false;
    while (!is_listed && getline(&line, &capacity, file) > 0)
        is_listed = strcmp(without_usr(line), wanted_line) == 0;
    free(line);
    fclose(file);
    return is_listed;
}

static const char *search_lists(const char *name_start, const char *path)
{
    const char *wanted_line = intern_format("%s\n", without_usr(path)), *package = NULL;
    glob_t found = {0};
    glob(intern_format(LIST_FOLDER "%s*.list", name_start), 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && !package; i++) {
        const char *name = found.gl_pathv[i] + strlen(LIST_FOLDER);
        if (lists(found.gl_pathv[i], wanted_line))
            package =
                intern_bytes(name, (size_t)((strchr(name, ':') ?: strrchr(name, '.')) - name));
    }
    globfree(&found);
    return package;
}

/* Most packages are named after their file, which spares reading megabytes of lists. */
const char *system_package_of(const char *path)
{
    const char *name = text_basename(path);
    return search_lists(intern_bytes(name, strspn(name, "abcdefghijklmnopqrstuvwxyz")), path)
               ?: search_lists("", path);
}
