#include "shim/output/capture.h"

#include "common/proc_text.h"
#include "shim/base/lock.h"
#include "shim/base/run.h"
#include "shim/heap/allocator_stats.h"
#include "shim/heap/counters.h"
#include "shim/heap/debug/consistency.h"
#include "shim/heap/progress.h"
#include "shim/heap/sites.h"
#include "shim/output/activity.h"
#include "shim/output/scan.h"
#include "shim/stack/script_names.h"
#include "shim/stack/stacks.h"

#include <fcntl.h>
#include <string.h>

enum { BATCH = 32, BUFFER_SIZE = 64 << 10 };

static struct {
    struct snapshot_source source;
    struct record_totals totals;
    struct record_allocator allocator;
    struct record_site batch[BATCH];
    uint8_t module_is_loaded[RECORD_MAX_MODULES];
    struct record_progress points[RECORD_MAX_PROGRESS_POINTS];
} frozen;

/* If the lock cannot be had, its holder is not running: it is stuck, or is this very thread under
 * a signal handler. Sites and stacks never move, so reading them is safe all the same. */
static void release_if(bool locked)
{
    if (locked)
        lock_release(&lock_tables);
}

static const struct record_module *get_module(void *context, uint32_t id, const char **path)
{
    (void)context;
    *path = modules_at(id)->path;
    return &modules_at(id)->record;
}

static const struct record_node *get_node(void *context, uint32_t id)
{
    (void)context;
    return stacks_node(id);
}

static const char *get_thread_name(void *context, uint32_t id)
{
    (void)context;
    return thread_name(id);
}

static const struct record_script_frame *get_script_frame(void *context, uint32_t id)
{
    (void)context;
    return script_names_frame(id);
}

static const char *get_script_text(void *context, uint32_t id)
{
    (void)context;
    return script_names_text(id);
}

struct snapshot_source capture_source(void)
{
    return (struct snapshot_source){
        .run = &run.record,
        .module_count = modules_count(),
        .site_count = sites_count(),
        .script_frame_count = script_names_frame_count(),
        .module_is_loaded = modules_loaded,
        .module = get_module,
        .node = get_node,
        .thread_name = get_thread_name,
        .script_frame = get_script_frame,
        .script_text = get_script_text,
    };
}

static struct record_site *get_site(void *context, uint32_t id)
{
    (void)context;
    uint32_t index = (id - 1) % BATCH, left = frozen.source.site_count - id + 1;
    if (index == 0) {
        uint32_t count = left < BATCH ? left : BATCH;
        sites_prefetch(id, count);
        bool locked = lock_acquire(&lock_tables);
        sites_read_frozen(id, count, frozen.batch);
        release_if(locked);
    }
    return &frozen.batch[index];
}

static bool copy_memory_map(void *context, struct emitter *out)
{
    static char text[8192];
    (void)context;
    int file = os_open("/proc/thread-self/maps", O_RDONLY, 0);
    if (file < 0)
        return false;
    char last = '\0';
    for (long length; (length = os_read(file, text, sizeof text)) > 0; last = text[length - 1])
        emit_bytes(out, text, (size_t)length);
    os_close(file);
    emit_bytes(out, "\n", last && last != '\n');
    return last;
}

void capture_measure_process(struct snapshot_moment *moment)
{
    /* Snapshots are written one at a time, and the stack may be small. */
    static struct record_memory memory;
    static char statm[96], status[2048];
    moment->memory = &memory;
    /* /proc/self shows no memory once the main thread has ended. */
    os_read_file("/proc/thread-self/statm", statm, sizeof statm);
    proc_text_memory(statm, os_page_size(), &memory.rss, &memory.anonymous);
    os_read_file("/proc/thread-self/status", status, sizeof status);
    memory.swap = proc_text_status_number(status, "\nVmSwap:") << 10;
    memory.threads = proc_text_status_number(status, "\nThreads:");
    moment->profiler_bytes = os_mapped_bytes();
    run_process_start();
    if (moment->trigger == RECORD_AT_EXIT)
        moment->activity = activity_at_exit;
    modules_find_program();
}

/* Not inlined, so that its locals are off the stack while the snapshot is written. */
__attribute__((noinline)) static void freeze(struct snapshot_moment *moment)
{
    struct scan_skip skip;
    const struct scan_result *scan = scan_latest(&skip);
    bool locked = lock_acquire(&lock_tables);
    if (INVARIANTS_ARE_CHECKED && locked)
        consistency_check();
    moment->elapsed = run_elapsed(os_now());
    moment->unix_time = os_unix_time();
    frozen.source = capture_source();
    frozen.source.totals = &frozen.totals;
    frozen.source.allocator = &frozen.allocator;
    frozen.source.points = frozen.points;
    frozen.source.point_count = progress_copy(frozen.points, 0);
    frozen.source.module_is_loaded = frozen.module_is_loaded;
    frozen.source.scan = scan;
    frozen.source.skip = skip;
    frozen.source.site = get_site;
    frozen.source.memory_map = copy_memory_map;
    counters_copy_totals(&frozen.totals);
    frozen.allocator = allocator_stats;
    memcpy(frozen.module_is_loaded, modules_loaded, frozen.source.module_count + 1);
    sites_freeze();
    release_if(locked);
}

int capture_write(struct snapshot_moment *moment,
                  int (*drain)(void *context, const char *text, size_t length), void *context)
{
    static char buffer[BUFFER_SIZE];
    struct emitter out = {
        .buffer = buffer, .capacity = sizeof buffer, .drain = drain, .context = context};
    freeze(moment);
    snapshot_writer_write(&out, &frozen.source, moment);

    bool locked = lock_acquire(&lock_tables);
    sites_thaw(locked);
    release_if(locked);
    return emit_flush(&out);
}

int capture_drain_to_file(void *file, const char *text, size_t length)
{
    lock_show_progress(&lock_dump);
    return os_write(*(const int *)file, text, length);
}
