#include "symbol/find/system_package.h"

#include <string.h>

#include "symbol/coprocess.h"
#include "util/intern.h"
#include "util/text.h"

const char *system_package_of(const char *path)
{
    /* dpkg-query takes patterns, and does not know that /lib and /usr/lib are one folder. */
    if (*path != '/' || strpbrk(path, "*?[\\"))
        return NULL;
    const char *twin =
        text_starts_with(path, "/usr/") ? path + strlen("/usr") : intern_format("/usr%s", path);
    struct coprocess query;
    coprocess_start(&query, (const char *[]){"dpkg-query", "--search", path, twin, NULL});
    const char *line;
    do
        line = coprocess_ask(&query, "");
    while (line && text_starts_with(line, "diversion "));
    const char *name = line ? intern_bytes(line, strcspn(line, ":,")) : NULL;
    coprocess_stop(&query);
    return name;
}
