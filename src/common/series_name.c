#include "common/series_name.h"

#include "common/emit.h"
#include "common/proc_text.h"

#include <string.h>

#define ENDING ".heap"

int series_name_folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

bool series_name_snapshot(char *buffer, const char *stem, uint64_t number)
{
    return emit_string(buffer, PATH_MAX, "%s.%04lu" ENDING, stem, number);
}

bool series_name_temporary(char *buffer, const char *prefix, int pid, uint64_t run)
{
    int length = series_name_folder_length(prefix);
    return emit_string(buffer, PATH_MAX, "%.*s.%s.%d.%lx.tmp", length, prefix, prefix + length, pid,
                       run);
}

/* These two return the text behind their match, or NULL, which they also accept. */
static const char *after(const char *text, const char *start)
{
    size_t length = strlen(start);
    return text && strncmp(text, start, length) == 0 ? text + length : NULL;
}

static const char *after_number(const char *text, unsigned base, uint64_t *number)
{
    const char *end = text;
    if (text)
        *number = proc_text_number(&end, base);
    return end != text ? end : NULL;
}

size_t series_name_split(const char *name, size_t length, uint64_t *number)
{
    if (length <= strlen(ENDING))
        return 0;
    const char *dot = name + length - strlen(ENDING) - 1;
    while (dot > name && *dot != '.')
        dot--;
    const char *end = after(after_number(after(dot, "."), 10, number), ENDING);
    return end == name + length ? (size_t)(dot - name) : 0;
}

static const char *after_pid(const char *text, uint64_t *pid)
{
    return after_number(after(text, "_"), 10, pid) ?: text;
}

bool series_name_extends(const char *stem, size_t length, const char *prefix)
{
    uint64_t number;
    const char *rest = after(stem, prefix);
    rest = after_number(after(rest, ".rank-") ?: after(rest, ".slurmid-"), 10, &number) ?: rest;
    return after_pid(rest, &number) == stem + length;
}

bool series_name_is_snapshot(const char *name, const char *prefix, uint64_t *child)
{
    uint64_t number;
    *child = 0;
    const char *rest = after_pid(after(name, prefix), child);
    rest = after(after_number(after(rest, "."), 10, &number), ENDING);
    return rest && !*rest;
}

bool series_name_is_temporary(const char *name, const char *prefix, uint64_t *pid)
{
    uint64_t run;
    const char *rest = after_number(after(after(after(name, "."), prefix), "."), 10, pid);
    rest = after(after_number(after(rest, "."), 16, &run), ".tmp");
    return rest && !*rest;
}
