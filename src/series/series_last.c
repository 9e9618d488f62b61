#include "series/series_last.h"

#include <sys/stat.h>

#include "series/series_file.h"
#include "series/series_find.h"
#include "util/text.h"

/* A first process with less than this share of another's peak is taken for a launcher. */
#define LAUNCHER_SHARE 0.25

/* A prefix is often the program's own name, so an executable does not count. */
static bool is_profile_file(const char *operand)
{
    struct stat status;
    return stat(operand, &status) == 0 && !S_ISDIR(status.st_mode) &&
           !(S_ISREG(status.st_mode) && status.st_mode & S_IXUSR);
}

struct candidate {
    const struct found_file *file;
    struct series_head head;
};

/* An exec keeps the start, and its later run is the one that counts. */
static bool comes_first(const struct candidate *a, const struct candidate *b)
{
    return (COMPARE(a->head.started, b->head.started) ?: COMPARE(a->head.pid, b->head.pid)
                ?: COMPARE(b->file->modified, a->file->modified)) < 0;
}

static const char *choose(const char *operand, const struct found_files *files)
{
    struct candidate first = {0}, largest = {0};
    for (size_t i = 0; i < files->count; i++) {
        struct candidate last = {.file = &files->items[i]};
        if (i + 1 < files->count && files->items[i + 1].run == last.file->run)
            continue;
        series_file_peek(last.file->path, &last.head);
        if (!first.file || comes_first(&last, &first))
            first = last;
        if (!largest.file || last.head.peak_bytes > largest.head.peak_bytes)
            largest = last;
    }
    if (!first.file)
        return operand;
    if ((double)first.head.peak_bytes >= LAUNCHER_SHARE * (double)largest.head.peak_bytes) {
        if (largest.head.peak_bytes > first.head.peak_bytes)
            error_warn("%s: this is the first process alone; process %d held more, and is in %s",
                       operand, largest.head.pid, text_shell_word(largest.file->path));
        return first.file->path;
    }
    error_warn("%s: the first process held little, so this is process %d, which held the most; "
               "for the first, give %s",
               operand, largest.head.pid, text_shell_word(first.file->path));
    return largest.file->path;
}

const char *series_last(const char *operand)
{
    if (strcmp(operand, "-") == 0 || is_profile_file(operand))
        return operand;
    struct found_files files;
    struct error *error = series_find((char *const[]){(char *)operand}, 1, &files);
    /* A folder may hold runs that have nothing to do with one another. */
    bool is_prefix =
        !error && *text_basename(operand) &&
        series_name_folder_length(files.items->path) == series_name_folder_length(operand);
    const char *path = is_prefix ? choose(operand, &files) : operand;
    error_free(error);
    vector_free(&files);
    return path;
}
