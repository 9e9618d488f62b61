#include "shim/mirror.h"

#include "common/units.h"
#include "shim/allocator_stats.h"
#include "shim/ledger.h"
#include "shim/lock.h"
#include "shim/mirror_file.h"
#include "shim/progress.h"
#include "shim/run.h"
#include "shim/say.h"
#include "shim/sites.h"
#include "shim/stacks.h"

bool mirror_is_on;

/* Where each site's entry is, in units of MIRROR_ALIGNMENT. */
POOL_DEFINE(site_places, uint32_t, 14, 1U << 23);
static uint32_t modules_copied, names_copied, nodes_copied, modules_generation_copied;
static uint64_t retry_time;

static struct mirror_entry *entry_at(uint64_t offset)
{
    return (struct mirror_entry *)((char *)mirror_file + offset);
}

/* The entry is `head`, and then `text` with its terminator if there is one. */
static bool append(enum mirror_entry_type type, const void *head, size_t head_size,
                   const char *text)
{
    size_t text_size = text ? strlen(text) + 1 : 0;
    size_t size = sizeof(struct mirror_entry) + head_size + text_size;
    size += -size % MIRROR_ALIGNMENT;
    uint64_t offset = mirror_file->used;
    if (!mirror_file_reserve(offset + size))
        return false;
    struct mirror_entry *entry = entry_at(offset);
    *entry = (struct mirror_entry){type, (uint32_t)size,
                                   type == MIRROR_SITE ? mirror_checksum(head) : 0};
    memcpy(entry + 1, head, head_size);
    if (text)
        memcpy((char *)(entry + 1) + head_size, text, text_size);
    __atomic_store_n(&mirror_file->used, offset + size, __ATOMIC_RELEASE);
    return true;
}

void mirror_update_modules(void)
{
    modules_generation_copied = modules_generation;
    memcpy(mirror_file->module_is_loaded, modules_loaded, modules_count() + 1);
}

/* In this order, so that an entry refers only to earlier ones. */
static bool append_new_entries(void)
{
    mirror_update_modules();
    for (; modules_copied < modules_count(); modules_copied++) {
        const struct module *module = modules_at(modules_copied + 1);
        if (!append(MIRROR_MODULE, &module->record, sizeof module->record, module->path))
            return false;
    }
    for (; names_copied < thread_name_count(); names_copied++)
        if (!append(MIRROR_THREAD_NAME, thread_name(names_copied + 1), RECORD_THREAD_NAME_SIZE,
                    NULL))
            return false;
    for (; nodes_copied < stacks_node_count(); nodes_copied++)
        if (!append(MIRROR_NODE, stacks_node(nodes_copied + 1), sizeof(struct record_node), NULL))
            return false;
    while (*site_places.count < sites_count()) {
        uint32_t *place = pool_prepare(&site_places),
                 offset = (uint32_t)(mirror_file->used / MIRROR_ALIGNMENT);
        if (!place || !append(MIRROR_SITE, sites_at(*site_places.count + 1),
                              sizeof(struct record_site), NULL))
            return false;
        *place = offset;
        pool_commit(&site_places);
    }
    return true;
}

static void update_header(uint64_t now)
{
    struct mirror_header *header = mirror_file;
    ledger_copy_totals(&header->totals);
    header->allocator = allocator_stats;
    header->last_change = now;
    header->profiler_bytes = os_mapped_bytes();
    uint32_t points = progress_copy(header->points, (uint32_t)header->point_count);
    __atomic_store_n(&header->point_count, points, __ATOMIC_RELEASE);
}

static void catch_up(uint64_t now)
{
    bool is_whole = append_new_entries();
    mirror_file->incomplete = !is_whole;
    retry_time = is_whole ? 0 : now + NANOSECONDS_PER_SECOND;
}

void mirror_update_site(uint32_t id, uint64_t now)
{
    if (id <= *site_places.count) {
        uint64_t place = *(const uint32_t *)pool_at(&site_places, id);
        struct mirror_entry *entry = entry_at(place * MIRROR_ALIGNMENT);
        uint64_t checksum = mirror_checksum(sites_at(id));
        memcpy(entry + 1, sites_at(id), sizeof(struct record_site));
        entry->checksum = checksum;
    }
    if (*site_places.count < sites_count() && now >= retry_time)
        catch_up(now);
    update_header(now);
}

void mirror_add_sample(const struct live_sample *sample)
{
    if (modules_generation_copied != modules_generation)
        mirror_update_modules();
    mirror_update_site(sample->site, sample->birth);
    uint64_t count = mirror_file->sample_count;
    mirror_file->recent[count % MIRROR_RECENT_SAMPLES] =
        (struct mirror_sample){sample->birth, sample->weight.bytes, sample->site, thread_id()};
    __atomic_store_n(&mirror_file->sample_count, count + 1, __ATOMIC_RELEASE);
}

void mirror_start(const char *prefix)
{
    mirror_file_unmap();
    int error = mirror_file_create();
    if (error) {
        say_warning("cannot publish the live profile in %s: %s", run.live_folder,
                    os_error_text(error));
        return;
    }
    modules_copied = names_copied = nodes_copied = *site_places.count = 0;
    run_process_start();
    mirror_file->version = MIRROR_VERSION;
    mirror_file->used = sizeof *mirror_file;
    mirror_file->clock_origin = run.clock_origin;
    mirror_file->unix_origin = run.unix_origin;
    mirror_file->run = run.record;
    emit_string(mirror_file->prefix, sizeof mirror_file->prefix, "%s", prefix);
    uint64_t now = run_elapsed(os_now());
    catch_up(now);
    update_header(now);
    __atomic_store_n(&mirror_file->magic, MIRROR_MAGIC, __ATOMIC_RELEASE);
    mirror_is_on = true;
}

void mirror_stop(void)
{
    if (mirror_is_on)
        mirror_file_unlink();
    mirror_is_on = false;
}

void mirror_forget(void)
{
    mirror_is_on = false;
    if (lock_is_mine(&lock_tables))
        mirror_file_make_private();
    else
        mirror_file_unmap();
}

uint64_t mirror_share_series(const char *prefix, uint64_t last_number)
{
    if (!lock_acquire(&lock_tables))
        return last_number;
    if (mirror_is_on) {
        if (strcmp(mirror_file->prefix, prefix) != 0)
            emit_string(mirror_file->prefix, sizeof mirror_file->prefix, "%s", prefix);
        else if (mirror_file->last_number > last_number)
            last_number = mirror_file->last_number;
        mirror_file->last_number = last_number;
    }
    lock_release(&lock_tables);
    return last_number;
}
