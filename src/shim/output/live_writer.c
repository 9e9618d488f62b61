#include "shim/output/live_writer.h"

#include "common/units.h"
#include "shim/base/lock.h"
#include "shim/base/log.h"
#include "shim/base/run.h"
#include "shim/heap/allocator_stats.h"
#include "shim/heap/counters.h"
#include "shim/heap/progress.h"
#include "shim/heap/sites.h"
#include "shim/output/activity.h"
#include "shim/output/live_file.h"
#include "shim/output/live_guard.h"
#include "shim/stack/script_names.h"
#include "shim/stack/stacks.h"

/* A thousand sites take about a millisecond to publish. */
enum { FEW_SITES = 1024, MOST_SITES_AT_FORK = 32768, DELAY_AFTER_FORK = 20000000 };

bool live_writer_is_on;
static char series[PATH_MAX];

/* Where each site's entry is, in units of LIVE_ALIGNMENT. */
POOL_DEFINE(site_places, uint32_t, 14, 1U << 23);
static uint32_t modules_copied, thread_names_copied, nodes_copied, modules_generation_copied;
static uint32_t script_texts_copied, script_frames_copied;
static uint64_t retry_time;

/* Shared by the processes that fork makes: whether the last of them went on to exec. */
static volatile bool *children_exec;

static struct live_entry *entry_at(uint64_t offset)
{
    return (struct live_entry *)((char *)live_file + offset);
}

/* The entry is `head`, and then `text` with its terminator if there is one. */
static bool append(enum live_entry_type type, const void *head, size_t head_size, const char *text)
{
    size_t text_size = text ? strlen(text) + 1 : 0;
    size_t size = sizeof(struct live_entry) + head_size + text_size;
    size += -size % LIVE_ALIGNMENT;
    uint64_t offset = live_file->used;
    if (!live_file_reserve(offset + size))
        return false;
    struct live_entry *entry = entry_at(offset);
    *entry = (struct live_entry){type, (uint32_t)size, type == LIVE_SITE ? live_checksum(head) : 0};
    memcpy(entry + 1, head, head_size);
    if (text)
        memcpy((char *)(entry + 1) + head_size, text, text_size);
    __atomic_store_n(&live_file->used, offset + size, __ATOMIC_RELEASE);
    return true;
}

static void update_modules(void)
{
    modules_generation_copied = modules_generation;
    memcpy(live_file->module_is_loaded, modules_loaded, modules_count() + 1);
}

static bool append_script_frames(void)
{
    /* Counted first, since a signal handler may add a frame and its texts at any time. */
    uint32_t count = script_names_frame_count();
    for (; script_texts_copied < script_names_text_count(); script_texts_copied++)
        if (!append(LIVE_SCRIPT_TEXT, "", 0, script_names_text(script_texts_copied + 1)))
            return false;
    for (; script_frames_copied < count; script_frames_copied++)
        if (!append(LIVE_SCRIPT_FRAME, script_names_frame(script_frames_copied + 1),
                    sizeof(struct record_script_frame), NULL))
            return false;
    return true;
}

/* In this order, so that an entry refers only to earlier ones. */
static bool append_new_entries(void)
{
    update_modules();
    for (; modules_copied < modules_count(); modules_copied++) {
        const struct module *module = modules_at(modules_copied + 1);
        if (!append(LIVE_MODULE, &module->record, sizeof module->record, module->path))
            return false;
    }
    for (; thread_names_copied < thread_name_count(); thread_names_copied++)
        if (!append(LIVE_THREAD_NAME, thread_name(thread_names_copied + 1), RECORD_THREAD_NAME_SIZE,
                    NULL))
            return false;
    if (!append_script_frames())
        return false;
    for (; nodes_copied < stacks_node_count(); nodes_copied++)
        if (!append(LIVE_NODE, stacks_node(nodes_copied + 1), sizeof(struct record_node), NULL))
            return false;
    while (*site_places.count < sites_count()) {
        uint32_t *place = pool_prepare(&site_places),
                 offset = (uint32_t)(live_file->used / LIVE_ALIGNMENT);
        if (!place ||
            !append(LIVE_SITE, sites_at(*site_places.count + 1), sizeof(struct record_site), NULL))
            return false;
        *place = offset;
        pool_commit(&site_places);
    }
    return true;
}

static void update_header(uint64_t now)
{
    struct live_header *header = live_file;
    counters_copy_totals(&header->totals);
    header->allocator = allocator_stats;
    header->last_change = now;
    header->listens = activity_listens();
    header->profiler_bytes = os_mapped_bytes();
    uint32_t points = progress_copy(header->points, (uint32_t)header->point_count);
    __atomic_store_n(&header->point_count, points, __ATOMIC_RELEASE);
}

static void catch_up(uint64_t now)
{
    if (children_exec && live_file->incomplete)
        *children_exec = false;
    bool is_whole = append_new_entries();
    live_file->incomplete = is_whole ? LIVE_WHOLE : LIVE_NO_ROOM;
    retry_time = is_whole ? 0 : now + NANOSECONDS_PER_SECOND;
}

bool live_writer_is_usable(uint64_t now)
{
    if (!live_writer_is_on)
        return false;
    if (live_guard_is_intact(now) && live_file->magic == LIVE_MAGIC)
        return true;
    log_warning("the live profile's file has been emptied, so it is published anew");
    live_writer_stop();
    live_writer_start(series, false);
    return live_writer_is_on;
}

void live_writer_update_modules(void)
{
    if (live_writer_is_usable(run_elapsed(os_now())))
        update_modules();
}

static bool is_behind(uint64_t now)
{
    return (*site_places.count < sites_count() || modules_copied < modules_count()) &&
           now >= retry_time;
}

void live_writer_catch_up(uint64_t now)
{
    if (is_behind(now) && live_writer_is_usable(now))
        catch_up(now);
}

static void update_site(uint32_t id, uint64_t now)
{
    if (modules_generation_copied != modules_generation)
        update_modules();
    if (id <= *site_places.count) {
        uint64_t place = *(const uint32_t *)pool_at(&site_places, id);
        struct live_entry *entry = entry_at(place * LIVE_ALIGNMENT);
        uint64_t checksum = live_checksum(sites_at(id));
        memcpy(entry + 1, sites_at(id), sizeof(struct record_site));
        entry->checksum = checksum;
    }
    if (is_behind(now))
        catch_up(now);
    update_header(now);
}

void live_writer_update_site(uint32_t id, uint64_t now)
{
    if (live_writer_is_usable(now))
        update_site(id, now);
}

void live_writer_add_sample(const struct sample *sample)
{
    if (!live_writer_is_usable(sample->birth))
        return;
    update_site(sample->site, sample->birth);
    uint64_t count = live_file->sample_count;
    live_file->recent[count % LIVE_RECENT_SAMPLES] =
        (struct live_sample){sample->birth, sample->weight.bytes, sample->site, thread_id()};
    __atomic_store_n(&live_file->sample_count, count + 1, __ATOMIC_RELEASE);
}

/* Whether a forked child puts off publishing its inherited sites. If it then stays idle they never
 * appear, so it does only when they are many or when it is likely to exec. */
static bool should_wait(void)
{
    return sites_count() > (children_exec && *children_exec ? FEW_SITES : MOST_SITES_AT_FORK);
}

void live_writer_note_exec(void)
{
    if (children_exec)
        *children_exec = true;
}

void live_writer_start(const char *prefix, bool is_forked)
{
    if (prefix != series)
        emit_string(series, sizeof series, "%s", prefix);
    live_file_unmap();
    int error = live_file_create();
    if (error) {
        log_warning("cannot publish the live profile in %s: %s", run.live_folder,
                    os_error_text(error));
        return;
    }
    if (!children_exec)
        children_exec = os_map_shared(sizeof *children_exec);
    modules_copied = thread_names_copied = nodes_copied = *site_places.count = 0;
    script_texts_copied = script_frames_copied = 0;
    run_process_start();
    live_file->version = LIVE_VERSION;
    live_file->used = sizeof *live_file;
    live_file->clock_origin = run.clock_origin;
    live_file->unix_origin = run.unix_origin;
    live_file->run = run.record;
    emit_string(live_file->prefix, sizeof live_file->prefix, "%s", prefix);
    uint64_t now = run_elapsed(os_now());
    live_file->incomplete = is_forked && should_wait() ? LIVE_JUST_FORKED : LIVE_WHOLE;
    retry_time = now + DELAY_AFTER_FORK;
    if (!live_file->incomplete)
        catch_up(now);
    update_header(now);
    __atomic_store_n(&live_file->magic, LIVE_MAGIC, __ATOMIC_RELEASE);
    live_writer_is_on = true;
}

void live_writer_stop(void)
{
    if (live_writer_is_on)
        live_file_unlink();
    live_writer_is_on = false;
}

void live_writer_forget(void)
{
    live_writer_is_on = false;
    if (lock_is_mine(&lock_tables))
        live_file_make_private();
    else
        live_file_unmap();
}

uint64_t live_writer_share_series(const char *prefix, uint64_t last_number)
{
    if (!lock_acquire(&lock_tables))
        return last_number;
    if (live_writer_is_usable(run_elapsed(os_now()))) {
        if (strcmp(live_file->prefix, prefix) != 0)
            emit_string(live_file->prefix, sizeof live_file->prefix, "%s", prefix);
        else if (live_file->last_number > last_number)
            last_number = live_file->last_number;
        live_file->last_number = last_number;
    }
    lock_release(&lock_tables);
    return last_number;
}

struct live_scan *live_writer_scan(uint64_t now)
{
    return live_writer_is_usable(now) ? &live_file->scan : NULL;
}
