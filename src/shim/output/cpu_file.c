/* The file is native words: a header with the period, rows of a count, a depth and addresses, and a
 * trailer. The memory map follows as text. */
#include "shim/output/cpu_file.h"

#include "common/snapshot_writer.h"
#include "common/units.h"
#include "shim/base/lock.h"
#include "shim/loader/modules.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

enum {
    ANY_MODE = 0666,
    UNKNOWN_ADDRESS = 1,
    /* pprof takes a caller that all but 1 in 32 rows share for a signal handler, and drops it. */
    ROWS_PER_PADDING = 31,
};

struct writer {
    struct emitter out;
    int file;
    bool is_wall;
    uint64_t remainder; /* carried from row to row, so that rounding loses no time */
    uint64_t rows, last_leaf;
    struct cpu_file_totals *totals;
};

static int drain(void *context, const char *text, size_t length)
{
    struct writer *writer = context;
    lock_show_progress(&lock_time_session);
    writer->totals->bytes += length;
    return os_write(writer->file, text, length);
}

#define WRITE_WORDS(out, ...)                                                                      \
    emit_bytes(out, (const char *)(const uint64_t[]){__VA_ARGS__},                                 \
               sizeof((const uint64_t[]){__VA_ARGS__}))

/* The format has no place for scripts' frames, so this passes over them. */
static const struct time_node *native_node(const struct time_table *table, uint32_t offset)
{
    const struct time_node *node;
    while ((node = TIME_TABLE_AT(node, table, offset)) &&
           node->record.address & RECORD_SCRIPT_FRAME)
        offset = node->record.parent;
    return node;
}

static bool is_covered(const struct time_table *table, const struct time_module *module)
{
    if (__atomic_load_n(&modules_loaded[module->id], __ATOMIC_RELAXED))
        return false;
    const struct time_module *other;
    for (uint32_t at = table->last_module; (other = TIME_TABLE_AT(module, table, at));
         at = other->earlier)
        if (other->record.text_start < module->record.text_end &&
            module->record.text_start < other->record.text_end &&
            (other->id > module->id ||
             __atomic_load_n(&modules_loaded[other->id], __ATOMIC_RELAXED)))
            return true;
    return false;
}

/* The format has one module at an address. So an unloaded one whose place another has taken is
 * moved to addresses that no process has. */
static uint64_t shift_of(const struct time_table *table, const struct time_module *module)
{
    enum { ADDRESS_BITS = 48 };
    return module && is_covered(table, module) ? (uint64_t)module->id << ADDRESS_BITS : 0;
}

static uint64_t address_of(const struct time_table *table, const struct time_node *node)
{
    return node->record.address +
           shift_of(table, TIME_TABLE_AT(module, table, node->record.module));
}

static void write_site(const struct time_table *table, struct time_site *site, void *context)
{
    struct writer *writer = context;
    writer->remainder += writer->is_wall ? time_table_shared_wall(table, site)
                                         : __atomic_load_n(&site->cpu, __ATOMIC_RELAXED);
    uint64_t count = writer->remainder / table->period, depth = 1;
    writer->remainder %= table->period;
    if (!count)
        return;
    const struct time_node *leaf = native_node(table, site->node), *node;
    for (node = leaf; node && (node = native_node(table, node->record.parent));)
        depth++;
    /* The leaf is an instruction's own address, and the rest are return addresses. */
    writer->last_leaf = leaf ? address_of(table, leaf) - 1 : UNKNOWN_ADDRESS;
    WRITE_WORDS(&writer->out, count, depth, writer->last_leaf);
    for (node = leaf; node && (node = native_node(table, node->record.parent));)
        WRITE_WORDS(&writer->out, address_of(table, node));
    writer->rows++;
    writer->totals->samples += count;
}

/* The program comes first, where readers look for it. */
static void write_map(struct emitter *out, const struct time_table *table)
{
    const struct time_module *module;
    for (int is_main = 1; is_main >= 0; is_main--) {
        for (uint32_t at = __atomic_load_n(&table->last_module, __ATOMIC_ACQUIRE);
             (module = TIME_TABLE_AT(module, table, at)); at = module->earlier) {
            if (module->record.is_main != is_main)
                continue;
            struct record_module record = module->record;
            record.text_start += shift_of(table, module);
            record.text_end += shift_of(table, module);
            snapshot_writer_short_map_line(out, &record, module->path);
            snapshot_writer_code_map_line(out, &record, module->path);
        }
    }
}

static int open_empty(const char *path)
{
    return os_open(path, O_WRONLY | O_CREAT | O_TRUNC, ANY_MODE);
}

struct job {
    const char *path;
    const struct time_table *table;
    bool is_wall;
    struct cpu_file_totals *totals;
    int error;
};

static void create(void *context)
{
    struct job *job = context;
    int file = open_empty(job->path);
    if (file >= 0)
        os_close(file);
    job->error = file < 0 ? -file : 0;
}

int cpu_file_create(const char *path)
{
    /* To open and close a pipe would end its reader's input. */
    struct stat status;
    if (OS_CALL(SYS_newfstatat, AT_FDCWD, path, &status, 0) == 0 && S_ISFIFO(status.st_mode))
        return 0;
    struct job job = {.path = path};
    os_with_files(create, &job);
    return job.error;
}

static int write_file(int file, const struct time_table *table, bool is_wall,
                      struct cpu_file_totals *totals)
{
    static char buffer[16 << 10];
    *totals = (struct cpu_file_totals){0};
    struct writer writer = {.out = {buffer, sizeof buffer, .drain = drain, .context = &writer},
                            .file = file,
                            .is_wall = is_wall,
                            .remainder = table->period / 2,
                            .totals = totals};
    if (writer.file < 0)
        return -writer.file;
    if (is_wall)
        time_table_find_idle(table);
    WRITE_WORDS(&writer.out, 0, 3, 0, table->period / MICROSECOND, 0);
    time_table_for_sites(table, write_site, &writer);
    for (uint64_t i = 0; writer.rows && i <= writer.rows / ROWS_PER_PADDING; i++)
        WRITE_WORDS(&writer.out, 0, 2, writer.last_leaf, writer.last_leaf);
    WRITE_WORDS(&writer.out, 0, 1, 0);
    write_map(&writer.out, table);
    int error = emit_flush(&writer.out);
    os_close(writer.file);
    return error;
}

static void run_writing(void *context)
{
    struct job *job = context;
    job->error = write_file(open_empty(job->path), job->table, job->is_wall, job->totals);
}

int cpu_file_write(const char *path, const struct time_table *table, bool is_wall,
                   struct cpu_file_totals *totals)
{
    struct job job = {path, table, is_wall, totals, 0};
    os_with_files(run_writing, &job);
    return job.error;
}

static void run_replacing(void *context)
{
    static char draft[PATH_MAX];
    const struct job *job = context;
    struct stat status = {.st_mode = S_IFREG | ANY_MODE};
    OS_CALL(SYS_newfstatat, AT_FDCWD, job->path, &status, AT_SYMLINK_NOFOLLOW);
    if (!S_ISREG(status.st_mode) || status.st_nlink > 1 ||
        !emit_string(draft, sizeof draft, "%s.%d.tmp", job->path, os_pid()))
        return;
    const int file = os_open(draft, O_WRONLY | O_CREAT | O_EXCL, status.st_mode & ANY_MODE);
    if (file >= 0 && (write_file(file, job->table, job->is_wall, job->totals) ||
                      OS_CALL(SYS_renameat, AT_FDCWD, draft, AT_FDCWD, job->path)))
        os_remove(draft);
}

void cpu_file_replace(const char *path, const struct time_table *table, bool is_wall)
{
    if (OS_MAY_CALL(SYS_renameat, AT_FDCWD, 0, AT_FDCWD))
        os_with_files(run_replacing,
                      &(struct job){path, table, is_wall, &(struct cpu_file_totals){0}, 0});
}
