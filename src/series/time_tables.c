#include "series/time_tables.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/time_table.h"
#include "common/units.h"
#include "process/process.h"
#include "profile/merge.h"
#include "profile/runtimes/script_frames.h"
#include "util/intern.h"
#include "util/map.h"
#include "util/text.h"

/* More threads of one name than this share a label. */
enum { MOST_NUMBERED_THREADS = 32 };

struct thread {
    const char *name, *label;
    int32_t id;
    bool is_idle;
};

struct growing_profile {
    struct profile profile;
    VECTOR(size_t) thread_of_sample;
    uint64_t remainder; /* Carried from row to row, so that the counts add up to the time. */
};

/* Its owner may be another user, who can put a link in its place, so it is held open. */
struct folder {
    const char *parent, *path;
    uid_t owner;
    int file;
};

struct time_tables {
    VECTOR(struct folder) folders;
    uint64_t swept_at;
    size_t count;
    struct time_table gaps; /* Only the counts of missed time, summed over all tables. */
    struct growing_profile kinds[TIME_KINDS];
    VECTOR(struct thread) threads;
    struct map labels; /* By label: twice its number of threads, plus 1 if they are idle. */
};

/* One table as it is read. It comes from a process that may have overwritten it. */
struct reader {
    struct time_tables *tables;
    struct map thread_of_offset, location_of_node[TIME_KINDS]; /* Plus 1. */
    VECTOR(uint32_t) stack;
};

struct time_tables *time_tables_new(void)
{
    struct time_tables *tables = memory_zeroed(1, sizeof(*tables));
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++) {
        struct profile *profile = &tables->kinds[kind].profile;
        profile_add_type(profile, "samples", "count");
        if (kind == TIME_WALL)
            profile_add_type(profile, "all_threads", "nanoseconds");
        profile_add_type(profile, kind == TIME_WALL ? "wall" : "cpu", "nanoseconds");
        profile->default_type = profile->types.count - 1;
        profile->period_type = profile->types.items[profile->default_type];
    }
    return tables;
}

struct error *time_tables_folder(struct time_tables *tables, const char *parent, uid_t owner,
                                 const char **path)
{
    parent = intern(parent);
    for (size_t i = 0; i < tables->folders.count; i++) {
        const struct folder *folder = &tables->folders.items[i];
        *path = folder->path;
        if (folder->parent == parent && folder->owner == owner)
            return NULL;
    }
    char name[PATH_MAX];
    snprintf(name, sizeof(name), "%s/time.heapsamp.XXXXXX", parent);
    const int file =
        mkdtemp(name) ? open(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (file >= 0)
        vector_push(&tables->folders, {parent, *path = intern(name), owner, file});
    return file >= 0 && (owner == geteuid() || fchown(file, owner, -1) == 0)
               ? NULL
               : error_new("cannot make a folder for time samples in %s: %s", parent,
                           strerror(errno));
}

static const char *text_at(const struct time_table *table, const char *text)
{
    const char *end = (const char *)table + table->size;
    return text < end ? intern_bytes(text, strnlen(text, end - text)) : intern("");
}

static const char *build_id_of(const struct record_module *record)
{
    size_t most = sizeof(record->build_id);
    return intern_optional(
        text_hex(record->build_id, record->build_id_size < most ? record->build_id_size : most));
}

/* A file that several processes load is one module, at the first one's addresses. */
static uint32_t add_native(struct profile *profile, const struct time_table *table,
                           const struct time_module *entry, uint64_t address)
{
    if (!entry)
        return profile_add_location(profile, NO_MODULE, address, NULL, 0);
    const struct record_module *record = &entry->record;
    struct module module = {.path = text_at(table, entry->path),
                            .build_id = build_id_of(record),
                            .start = record->text_start,
                            .end = record->end,
                            .offset = record->text_offset,
                            .bias = record->bias,
                            .size = record->file_size,
                            .mtime = record->file_time,
                            .has_bias = true,
                            .main = record->is_main};
    size_t index = 0;
    while (index < profile->modules.count &&
           !merge_same_file(&profile->modules.items[index], &module))
        index++;
    if (index == profile->modules.count)
        profile_add_module(profile, &module);
    return profile_add_location(
        profile, index, address - module.bias + profile->modules.items[index].bias, NULL, 0);
}

static uint32_t add_location(struct profile *profile, const struct time_table *table,
                             const struct record_node *node)
{
    const struct time_script_frame *frame = TIME_TABLE_AT(script_frame, table, node->module);
    if (!(node->address & RECORD_SCRIPT_FRAME) || !frame)
        return add_native(profile, table, TIME_TABLE_AT(module, table, node->module),
                          node->address - 1);
    const char *function = text_at(table, frame->names);
    return script_frames_add(profile, function, text_at(table, frame->names + strlen(function) + 1),
                             frame->line);
}

static size_t thread_of(struct reader *reader, const struct time_table *table, uint32_t offset)
{
    uint64_t *known = map_at(&reader->thread_of_offset, offset);
    if (!*known) {
        const struct time_thread *entry = TIME_TABLE_AT(thread, table, offset);
        const char *name = entry ? intern_bytes(entry->name, sizeof(entry->name)) : "";
        vector_push(&reader->tables->threads,
                    {*name ? name : intern("unnamed"), .id = entry ? entry->id : 0});
        *known = reader->tables->threads.count;
    }
    return *known - 1;
}

static void add_sample(struct reader *reader, const struct time_table *table,
                       const struct time_site *site, enum time_kind kind)
{
    struct growing_profile *growing = &reader->tables->kinds[kind];
    struct profile *profile = &growing->profile;
    reader->stack.count = 0;
    const struct time_node *node;
    for (uint32_t at = site->node; (node = TIME_TABLE_AT(node, table, at));
         at = node->record.parent < at ? node->record.parent : 0) {
        uint64_t *known = map_at(&reader->location_of_node[kind], at);
        if (!*known)
            *known = 1 + add_location(profile, table, &node->record);
        vector_push(&reader->stack, *known - 1);
    }
    struct sample *sample = profile_add_sample(profile, reader->stack.items, reader->stack.count);
    uint64_t time = kind == TIME_WALL ? time_table_shared_wall(table, site) : site->cpu;
    sample->cut = site->cut < CUT_COUNT ? site->cut : CUT_UNWIND;
    sample->values[1] = site->wall;
    sample->values[profile->default_type] = time;
    growing->remainder += time;
    sample->values[0] = growing->remainder / table->period;
    growing->remainder %= table->period;
    size_t thread = thread_of(reader, table, site->thread);
    vector_push(&growing->thread_of_sample, thread);
    reader->tables->threads.items[thread].is_idle |= time_table_is_idle(table, site);
}

static void read_site(const struct time_table *table, struct time_site *site, void *reader)
{
    if (site->cpu)
        add_sample(reader, table, site, TIME_CPU);
    if (site->wall)
        add_sample(reader, table, site, TIME_WALL);
}

static void read_table(struct time_tables *tables, const struct time_table *table)
{
    double start = (double)table->unix_time / NANOSECONDS_PER_SECOND;
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++) {
        struct profile *profile = &tables->kinds[kind].profile;
        double end = start + (double)table->elapsed / NANOSECONDS_PER_SECOND;
        if (tables->count && profile->time + profile->duration > end)
            end = profile->time + profile->duration;
        profile->time = tables->count && profile->time < start ? profile->time : start;
        profile->duration = end - profile->time;
        profile->period = table->period;
    }
    tables->count++;
    tables->gaps.dropped += table->dropped;
    tables->gaps.unsampled += table->unsampled;
    tables->gaps.unseen += table->unseen;

    struct reader reader = {.tables = tables};
    time_table_find_idle(table);
    time_table_for_sites(table, read_site, &reader);
    map_free(&reader.thread_of_offset);
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++)
        map_free(&reader.location_of_node[kind]);
    vector_free(&reader.stack);
}

/* Returns false for a file that is not a table, or not yet. */
static bool read_file(struct time_tables *tables, int file)
{
    struct time_table header;
    if (pread(file, &header, sizeof(header), 0) != sizeof(header) ||
        header.magic != TIME_TABLE_MAGIC)
        return false;
    /* A process that still runs may add entries beyond `used` meanwhile. Those are passed over. */
    size_t size = header.used < header.size ? header.used : header.size;
    if (size < sizeof(header) || size > TIME_TABLE_MOST_BYTES || !header.period) {
        error_warn("a process has overwritten its time samples, so they are left out");
        return true;
    }
    struct time_table *table = memory_zeroed(size, 1);
    ssize_t length = pread(file, table, size, 0);
    *table = header;
    table->size = length > 0 ? length : 0;
    read_table(tables, table);
    free(table);
    return true;
}

/* Names begin with the time, so the first process's table comes first. */
static void read_folder(struct time_tables *tables, int folder, bool takes_all)
{
    struct dirent **entries;
    int count = scandirat(folder, ".", &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        int file = *name == '.'
                       ? -1
                       : openat(folder, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK);
        bool may_read = file >= 0 && (takes_all || flock(file, LOCK_SH | LOCK_NB) == 0);
        if (may_read && (read_file(tables, file) || takes_all))
            unlinkat(folder, name, 0);
        if (file >= 0)
            close(file);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

void time_tables_sweep(struct time_tables *tables)
{
    uint64_t now = process_now();
    if (now - tables->swept_at < NANOSECONDS_PER_SECOND)
        return;
    tables->swept_at = now;
    for (size_t i = 0; i < tables->folders.count; i++)
        read_folder(tables, tables->folders.items[i].file, false);
}

static uint64_t group_of(const char *name, bool is_idle)
{
    return (uintptr_t)name << 1 | is_idle;
}

/* A thread goes by its name, with its id if others have that name too. */
static void choose_labels(struct time_tables *tables)
{
    struct map sizes = {0};
    struct thread *first = tables->threads.items, *end = first + tables->threads.count;
    for (const struct thread *thread = first; thread < end; thread++)
        ++*map_at(&sizes, group_of(thread->name, thread->is_idle));
    for (struct thread *thread = first; thread < end; thread++) {
        uint64_t alike = map_get(&sizes, group_of(thread->name, thread->is_idle));
        uint64_t others = map_get(&sizes, group_of(thread->name, !thread->is_idle));
        if (alike + others > 1 && alike <= MOST_NUMBERED_THREADS && thread->id)
            thread->label = intern_format("%s/%d", thread->name, thread->id);
        else if (thread->is_idle && others)
            thread->label = intern_format("%s (idle)", thread->name);
        else
            thread->label = thread->name;
        uint64_t *label = map_at(&tables->labels, (uintptr_t)thread->label);
        *label = (*label + 2) | thread->is_idle;
    }
    map_free(&sizes);
}

static void warn(const char *sentence)
{
    error_warn("%s", sentence);
}

size_t time_tables_finish(struct time_tables *tables)
{
    for (size_t i = 0; i < tables->folders.count; i++) {
        read_folder(tables, tables->folders.items[i].file, true);
        rmdir(tables->folders.items[i].path);
    }
    choose_labels(tables);
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++) {
        struct growing_profile *growing = &tables->kinds[kind];
        for (size_t i = 0; i < growing->profile.samples.count; i++)
            growing->profile.samples.items[i].thread =
                tables->threads.items[growing->thread_of_sample.items[i]].label;
    }
    time_table_explain_gaps(&tables->gaps, warn);
    return tables->count;
}

struct profile *time_tables_profile(struct time_tables *tables, enum time_kind kind)
{
    return &tables->kinds[kind].profile;
}

struct time_label time_tables_label(const struct time_tables *tables, const char *label)
{
    uint64_t packed = map_get(&tables->labels, (uintptr_t)label);
    return (struct time_label){packed / 2, packed % 2};
}

void time_tables_free(struct time_tables *tables)
{
    if (!tables)
        return;
    for (size_t i = 0; i < tables->folders.count; i++) {
        close(tables->folders.items[i].file);
        rmdir(tables->folders.items[i].path);
    }
    vector_free(&tables->folders);
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++) {
        profile_free(&tables->kinds[kind].profile);
        vector_free(&tables->kinds[kind].thread_of_sample);
    }
    vector_free(&tables->threads);
    map_free(&tables->labels);
    free(tables);
}
