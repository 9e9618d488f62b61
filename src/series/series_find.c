#include "series/series_find.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <zlib.h>

#include "common/disk/spool_layout.h"
#include "common/series_name.h"
#include "series/leftovers.h"
#include "util/cursor.h"
#include "util/input.h"
#include "util/intern.h"
#include "util/map.h"
#include "util/text.h"

struct finder {
    struct found_files *files;
    struct map seen, run_arrivals;
    struct leftovers_known known; /* Of the operand at hand. */
};

/* Takes ".123" off the end. */
static bool take_last_number(struct cursor *name, uint64_t *number)
{
    const char *dot = memrchr(name->at, '.', cursor_size(*name));
    if (!dot)
        return false;
    struct cursor digits = {dot + 1, name->end};
    if (!cursor_unsigned(&digits, number) || !cursor_done(digits))
        return false;
    name->end = dot;
    return true;
}

/* Splits STEM.0001.heap, and jemalloc's STEM.1.i1.heap and STEM.1.f.heap, whose stem ends with the
 * pid. Either may end in .gz. */
static bool split_name(const char *path, struct cursor *stem, uint64_t *number)
{
    const char *ending = text_ends_with(path, ".gz") ? ".heap.gz" : ".heap";
    if (!text_ends_with(path, ending))
        return false;
    size_t length = strlen(path) - strlen(ending);
    size_t own_stem = series_name_split(path, length + strlen(".heap"), number);
    *stem = (struct cursor){path, path + (own_stem ?: length)};
    if (own_stem)
        return true;
    const char *dot = memrchr(stem->at, '.', cursor_size(*stem));
    if (!dot || !strchr("fimu", dot[1]) || dot + 2 + strspn(dot + 2, "0123456789") != stem->end)
        return false;
    stem->end = dot;
    return take_last_number(stem, number);
}

/* A snapshot's second line tells its run and time, whatever the file is called. */
static void read_head(struct finder *finder, struct cursor rest, struct found_file *file)
{
    cursor_until(&rest, '\n');
    struct cursor line = cursor_until(&rest, '\n');
    if (!cursor_take(&line, "# heapsamp "))
        return;
    uint64_t id;
    for (struct cursor word; !cursor_done(word = cursor_word(&line));) {
        if (cursor_take(&word, "run=")) {
            file->run = intern_format("run %.*s", (int)cursor_size(word), word.at);
            if (cursor_hex(&word, &id))
                *map_at(&finder->known.runs, id) = true;
        } else if (cursor_take(&word, "tree=") && cursor_hex(&word, &id)) {
            *map_at(&finder->known.trees, id) = true;
        } else if (cursor_take(&word, "elapsed=")) {
            cursor_real(&word, &file->order);
        }
    }
}

static void peek_at_run(struct finder *finder, struct found_file *file)
{
    char head[1024];
    gzFile input = gzopen(file->path, "rb");
    if (!input)
        return;
    int size = gzread(input, head, sizeof(head));
    gzclose(input);
    read_head(finder, (struct cursor){head, head + (size > 0 ? size : 0)}, file);
}

static void add_found(struct finder *finder, struct found_file file)
{
    uint64_t *first = map_at(&finder->run_arrivals, (uintptr_t)file.run);
    file.arrival = finder->files->count;
    if (!*first)
        *first = file.arrival + 1;
    file.run_arrival = *first;
    vector_push(finder->files, file);
}

static void add_file(struct finder *finder, const char *path, const struct stat *status)
{
    if (status && (*map_at(&finder->seen, status->st_ino ^ map_hash(status->st_dev)))++)
        return;
    struct found_file file = {.path = path, .name = path, .run = intern("")};
    struct cursor stem;
    uint64_t number;
    if (split_name(path, &stem, &number)) {
        file.run = intern_format("stem %.*s", (int)cursor_size(stem), stem.at);
        file.order = (double)number;
    }
    if (status && S_ISREG(status->st_mode)) {
        file.modified = (double)status->st_mtim.tv_sec + (double)status->st_mtim.tv_nsec / 1e9;
        peek_at_run(finder, &file);
    }
    add_found(finder, file);
}

/* Frees the vector, and returns how many there were. */
static int take_leftovers(struct finder *finder, struct leftovers *leftovers)
{
    const int count = (int)leftovers->count;
    for (const struct leftover *at = leftovers->items; at < leftovers->items + count; at++) {
        struct found_file file = {.path = at->name, .name = at->file, .run = at->name};
        read_head(finder, (struct cursor){at->text, at->text + at->size}, &file);
        input_provide(at->name, at->text, at->size);
        if (!(*map_at(&finder->seen, (uintptr_t)at->name))++)
            add_found(finder, file);
    }
    vector_free(leftovers);
    return count;
}

static int add_leftovers(struct finder *finder, const char *prefix)
{
    struct leftovers leftovers = {0};
    leftovers_find_spooled(prefix, &leftovers);
    const int spooled = take_leftovers(finder, &leftovers);
    leftovers_find_live(prefix, &finder->known, &leftovers);
    return spooled + take_leftovers(finder, &leftovers);
}

static void forget_known(struct finder *finder)
{
    map_free(&finder->known.runs);
    map_free(&finder->known.trees);
}

/* Whether the stem is the prefix, or that of a child, an MPI rank or jemalloc's process. */
static bool belongs_to(struct cursor stem, const char *prefix)
{
    uint64_t pid;
    return series_name_extends(stem.at, cursor_size(stem), prefix) ||
           (take_last_number(&stem, &pid) &&
            series_name_extends(stem.at, cursor_size(stem), prefix));
}

static bool is_wanted(const char *name, const char *prefix)
{
    struct cursor stem;
    uint64_t number;
    if (prefix)
        return split_name(name, &stem, &number) && belongs_to(stem, prefix);
    static const char *const endings[] = {".heap", ".heap.gz"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (name[0] != '.' && text_ends_with(name, endings[i]))
            return true;
    return false;
}

/* `folder` is empty or ends with a slash. A NULL prefix takes every snapshot. Returns how many
 * names matched, or -1 with errno set. */
static int add_folder(struct finder *finder, const char *folder, const char *prefix)
{
    struct dirent **entries;
    int count = scandir(*folder ? folder : ".", &entries, NULL, versionsort), matched = 0;
    if (count < 0)
        return -1;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (!prefix && text_ends_with(name, SPOOL_ENDING)) {
            const int length = (int)(strlen(name) - strlen(SPOOL_ENDING));
            struct leftovers leftovers = {0};
            leftovers_find_spooled(intern_format("%s%.*s", folder, length, name), &leftovers);
            matched += take_leftovers(finder, &leftovers);
        }
        if (is_wanted(entries[i]->d_name, prefix)) {
            const char *path = intern_format("%s%s", folder, entries[i]->d_name);
            struct stat status;
            if (stat(path, &status) == 0 && S_ISREG(status.st_mode)) {
                add_file(finder, path, &status);
                matched++;
            }
        }
        free(entries[i]);
    }
    free((void *)entries);
    return matched;
}

static struct error *add_operand(struct finder *finder, const char *operand)
{
    if (strcmp(operand, "-") == 0) {
        add_file(finder, operand, NULL);
        return NULL;
    }
    struct stat status;
    bool exists = stat(operand, &status) == 0;
    if (!exists && errno != ENOENT)
        return error_new("%s: %s", operand, strerror(errno));
    /* The prefix wins, since it is often also the name of the program or of a folder. */
    const char *name = text_basename(operand), *folder = intern_folder(operand);
    size_t length = strlen(name);
    const char *prefix = intern_bytes(name, length - (length > 1 && name[length - 1] == '.'));
    bool is_snapshot = exists && is_wanted(name, NULL);
    if (*name && !is_snapshot) {
        const bool has_files = add_folder(finder, folder, prefix) > 0;
        if (add_leftovers(finder, intern_format("%s%s", folder, prefix)) || has_files)
            return NULL;
    }
    if (!exists && is_wanted(name, NULL))
        return error_new("%s: %s", operand, strerror(ENOENT));
    if (!exists)
        return error_new("%s is not a file, and there is no %s.0001.heap or the like; was the "
                         "program run with HEAPPROFILE=%s?",
                         operand, operand, operand);
    if (!S_ISDIR(status.st_mode)) {
        add_file(finder, operand, &status);
        return NULL;
    }
    int matched = add_folder(finder, *name ? intern_format("%s/", operand) : operand, NULL);
    if (matched < 0)
        return error_new("%s: %s", operand, strerror(errno));
    return matched ? NULL : error_new("the folder %s holds no .heap files", operand);
}

static int by_run_and_order(const void *left, const void *right)
{
    const struct found_file *a = left, *b = right;
    return COMPARE(a->run_arrival, b->run_arrival)
               ?: COMPARE(a->order, b->order) ?: COMPARE(a->arrival, b->arrival);
}

struct error *series_find(char *const *operands, size_t count, struct found_files *files)
{
    *files = (struct found_files){0};
    struct finder finder = {.files = files};
    struct error *error = NULL;
    for (size_t i = 0; i < count && !error; i++) {
        error = add_operand(&finder, operands[i]);
        forget_known(&finder);
    }
    map_free(&finder.seen);
    map_free(&finder.run_arrivals);
    vector_sort(files, by_run_and_order);
    return error;
}
