#include "series/series_room.h"

#include <libdeflate.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/disk/disk_limit.h"
#include "common/disk/gzip.h"
#include "common/disk/ledger.h"
#include "common/options.h"
#include "common/series_store.h"
#include "util/map.h"

enum { QUICK_LEVEL = 2, ENOUGH_FOR_A_VERDICT = 20 };

static int64_t option(enum option_id id)
{
    const struct option_spec *spec = &options_table[id];
    int64_t value;
    if (!options_parse(spec, getenv(spec->variable) ?: spec->fallback, &value))
        options_parse(spec, spec->fallback, &value);
    return value;
}

static bool may_keep_fewer;

void series_room_allow_fewer(void)
{
    may_keep_fewer = true;
}

size_t series_room_for_large(size_t most_kept)
{
    return may_keep_fewer && most_kept > ENOUGH_FOR_A_VERDICT ? ENOUGH_FOR_A_VERDICT : most_kept;
}

void series_room_compress(struct source_snapshot *snapshot)
{
    if (!option(OPTION_COMPRESS))
        return;
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(QUICK_LEVEL);
    if (!compressor)
        memory_exhausted();
    size_t size = libdeflate_deflate_compress_bound(compressor, snapshot->size) + SERIES_HEAD_BYTES;
    struct emitter out = emit_into(memory_zeroed(size, 1), size);
    gzip_write_header(&out, snapshot->text, snapshot->size);
    out.used += libdeflate_deflate_compress(compressor, snapshot->text, snapshot->size,
                                            out.buffer + out.used, out.capacity - out.used);
    gzip_write_trailer(&out, libdeflate_crc32(0, snapshot->text, snapshot->size), snapshot->size);
    libdeflate_free_compressor(compressor);
    free(snapshot->text);
    snapshot->text = out.buffer;
    snapshot->size = out.used;
}

static void *map(size_t size)
{
    return calloc(size, 1);
}

static void unmap(void *memory, size_t size)
{
    (void)size;
    free(memory);
}

static bool is_alive(int pid, uint64_t started)
{
    struct process process;
    return process_read(pid, &process) && process.started == started;
}

uint64_t series_room_attached_tree(void)
{
    static uint64_t tree;
    tree = tree ?: map_hash(process_clock(CLOCK_REALTIME)) ^ (uint64_t)getpid();
    return tree;
}

/* 0 if unknown. Reading a pipe would take bytes from it. */
static uint64_t tree_of(const char *path)
{
    char text[SERIES_IDENTITY_BYTES];
    struct series_head head = {0};
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        series_store_peek(path, text, sizeof(text), &head);
    return head.tree;
}

void series_room_note_thinning(const char *path, struct snapshot *snapshot)
{
    char name[PATH_MAX];
    struct ledger ledger;
    if (!ledger_name(name, path, tree_of(path)) || !ledger_read(name, &ledger))
        return;
    snapshot->thinned.limit = ledger.limit;
    snapshot->thinned.snapshots = ledger.thinned.snapshots;
    snapshot->thinned.bytes = ledger.thinned.bytes;
    snapshot->thinned.processes = ledger.thinned.processes;
}

void series_room_make(const char *prefix, const char *path)
{
    static bool has_warned;
    const struct disk_limit limit = {
        .prefix = prefix,
        .tree = tree_of(path),
        .bytes = option(OPTION_DISK_LIMIT),
        .map = map,
        .unmap = unmap,
        .is_alive = is_alive,
    };
    if (!disk_limit_add(&limit, path) && !has_warned) {
        error_warn(DISK_LIMIT_PASSED, prefix);
        has_warned = true;
    }
}
