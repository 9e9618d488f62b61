#include "shim/time/time_store.h"

#include "shim/base/os.h"
#include "shim/stack/script_names.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/resource.h>

enum {
    GRANULE = OS_SMALLEST_PAGE,
    SHARE_OF_LIMIT = 128,
    LEAST_BYTES = 4 * GRANULE,
    /* New frames stop at this share of the table, which leaves room to charge their callers. */
    EIGHTHS_FOR_FRAMES = 7,
};

/* All kinds of entry share one trie, so each kind's hash has its own seed. Frames use
 * UNWIND_ROOT_KEY. */
enum { MODULE_KEY = UNWIND_ROOT_KEY + 1, SCRIPT_KEY, THREAD_KEY, SITE_KEY };

static bool is_file;
static uint64_t written_granule;

static int map_file(const char *folder, uint64_t *size, struct time_table **table)
{
    static char path[PATH_MAX];
    struct rlimit limit = {RLIM_INFINITY, 0};
    OS_CALL(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    *size = limit.rlim_cur < *size ? limit.rlim_cur & -(uint64_t)GRANULE : *size;
    if (*size < LEAST_BYTES)
        return EFBIG;
    if (!emit_string(path, sizeof path, "%s/%016lx.%d", folder, os_now(), os_pid()))
        return ENAMETOOLONG;
    int file = os_open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (file < 0)
        return -file;
    OS_CALL(SYS_flock, file, LOCK_EX);
    int error = (int)-OS_CALL(SYS_ftruncate, file, *size);
    *table = error ? NULL : os_reserve(*size, file);
    os_close(file);
    if (*table && os_try_writing(*table))
        return 0;
    os_remove(path);
    if (*table)
        os_release(*table, *size);
    return error ?: *table ? ENOSPC : ENOMEM;
}

struct mapping_job {
    const char *folder;
    uint64_t *size;
    struct time_table **table;
    int error;
};

static void run_mapping_job(void *context)
{
    struct mapping_job *job = context;
    job->error = map_file(job->folder, job->size, job->table);
}

/* Under a limit on the program's memory, the table takes a small share of that. */
static uint64_t choose_size(void)
{
    const uint64_t share = os_memory_limit() / SHARE_OF_LIMIT;
    uint64_t size = TIME_TABLE_MOST_BYTES;
    while (size > share && size / 2 >= LEAST_BYTES)
        size /= 2;
    return size;
}

int time_store_create(const char *folder, uint64_t period, struct time_table **table)
{
    uint64_t size = choose_size();
    struct mapping_job job = {folder, &size, table, 0};
    if (folder)
        os_with_files(run_mapping_job, &job);
    int error = job.error;
    /* Under a limit on address space, a smaller table still holds most programs' stacks. */
    while (!folder && !(*table = os_reserve(size, -1)) && !error)
        error = (size /= 4) < LEAST_BYTES ? ENOMEM : 0;
    if (error)
        return error;
    is_file = folder;
    written_granule = 0;
    **table = (struct time_table){
        .used = sizeof **table, .size = size, .period = period, .unix_time = os_unix_time()};
    __atomic_store_n(&(*table)->magic, TIME_TABLE_MAGIC, __ATOMIC_RELEASE);
    return 0;
}

void time_store_release(struct time_table *table)
{
    os_release(table, table->size);
}

/* A page of a file must be known to exist before it is written to, since the disk may be full. */
static bool can_write(struct time_table *table, uint64_t start, uint64_t end)
{
    for (uint64_t at = start; is_file && at < end; at = (at | (GRANULE - 1)) + 1) {
        if (at / GRANULE == __atomic_load_n(&written_granule, __ATOMIC_RELAXED))
            continue;
        if (!os_try_writing((char *)table + at))
            return false;
        __atomic_store_n(&written_granule, at / GRANULE, __ATOMIC_RELAXED);
    }
    return true;
}

/* Room for an entry, which its maker must fill entirely. */
static void *allocate(struct time_table *table, size_t size)
{
    size += -size % TIME_TABLE_ALIGNMENT;
    uint64_t start = __atomic_fetch_add(&table->used, size, __ATOMIC_RELAXED);
    bool fits = start + size <= table->size && can_write(table, start, start + size);
    return fits ? (char *)table + start : NULL;
}

static uint32_t offset_of(const struct time_table *table, const void *entry)
{
    return (uint32_t)((const char *)entry - (const char *)table);
}

/* The entry with this hash, or 0. If there is none, `fresh` becomes it, unless that is 0. */
static uint32_t find_or_link(struct time_table *table, uint64_t hash, uint32_t fresh)
{
    uint32_t *slot = &table->roots[hash % TIME_TABLE_ROOTS];
    for (uint64_t turns = hash;; turns <<= 2) {
        uint32_t offset = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
        if (!offset && (!fresh || __atomic_compare_exchange_n(slot, &offset, fresh, false,
                                                              __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)))
            return fresh;
        struct time_key *key = (struct time_key *)((char *)table + offset);
        if (key->hash == hash)
            return offset;
        slot = &key->children[turns >> 62];
    }
}

static uint32_t find(struct time_table *table, uint64_t hash)
{
    return find_or_link(table, hash, 0);
}

/* Another thread may have been first, and then its entry is returned. Otherwise the new one also
 * joins the list that starts at `last`, if there is one. */
static uint32_t publish(struct time_table *table, struct time_key *key, uint32_t *last,
                        uint32_t *earlier)
{
    uint32_t fresh = offset_of(table, key), found = find_or_link(table, key->hash, fresh);
    while (last && found == fresh &&
           !__atomic_compare_exchange_n(last, earlier, fresh, true, __ATOMIC_ACQ_REL,
                                        __ATOMIC_RELAXED))
        continue;
    return found;
}

static uint32_t add_module(struct time_table *table, uint32_t id)
{
    uint64_t hash = key_mix(key_mix(0, MODULE_KEY), id);
    uint32_t known = id ? find(table, hash) : 0;
    if (known || !id)
        return known;
    const struct module *module = modules_at(id);
    size_t path_size = strlen(module->path) + 1;
    struct time_module *entry = allocate(table, sizeof *entry + path_size);
    if (!entry)
        return 0;
    *entry = (struct time_module){.key.hash = hash, .record = module->record, .id = id};
    memcpy(entry->path, module->path, path_size);
    return publish(table, &entry->key, &table->last_module, &entry->earlier);
}

void time_store_add_program(struct time_table *table)
{
    add_module(table, modules_find(getauxval(AT_ENTRY)));
}

static uint32_t add_script_frame(struct time_table *table, uint32_t id)
{
    uint64_t hash = key_mix(key_mix(0, SCRIPT_KEY), id);
    uint32_t known = find(table, hash);
    if (known)
        return known;
    const struct record_script_frame *frame = script_names_frame(id);
    const char *function = script_names_text(frame->function),
               *file = script_names_text(frame->file);
    size_t function_size = strlen(function) + 1, file_size = strlen(file) + 1;
    struct time_script_frame *entry = allocate(table, sizeof *entry + function_size + file_size);
    if (!entry)
        return 0;
    *entry = (struct time_script_frame){.key.hash = hash, .line = frame->line};
    memcpy(entry->names, function, function_size);
    memcpy(entry->names + function_size, file, file_size);
    return publish(table, &entry->key, NULL, NULL);
}

/* Replaces `*node` with its child, or returns false. */
static bool add_frame(struct time_table *table, uint32_t *node, uint64_t hash,
                      const struct unwind_frame *frame)
{
    if (__atomic_load_n(&table->used, __ATOMIC_RELAXED) > table->size / 8 * EIGHTHS_FOR_FRAMES)
        return false;
    /* A wrong step can give any address, but a native frame always has a rule. */
    bool is_script = frame->pc & RECORD_SCRIPT_FRAME && !frame->rule.bits;
    uint32_t module = is_script ? add_script_frame(table, (uint32_t)frame->pc)
                                : add_module(table, frame->rule.module);
    struct time_node *entry = allocate(table, sizeof *entry);
    if (!entry)
        return false;
    *entry = (struct time_node){.key.hash = hash, .record = {frame->pc, *node, module}};
    *node = publish(table, &entry->key, NULL, NULL);
    return true;
}

static bool find_or_add_frame(struct time_table *table, uint32_t *node, uint64_t hash,
                              const struct unwind_frame *frame)
{
    uint32_t known = find(table, hash);
    *node = known ?: *node;
    return known || add_frame(table, node, hash, frame);
}

uint32_t time_store_add_stack(struct time_table *table, const struct unwind_stack *stack,
                              enum record_cut *cut)
{
    const struct unwind_frame *frames = stack->frames, *end = frames + stack->count, *frame = end;
    uint32_t node = 0;
    /* A new stack differs from an old one mostly near the leaf, so search from there. */
    while (frame > frames && !(node = find(table, frame[-1].key)))
        frame--;
    bool has_room = true;
    for (; frame < end && has_room; frame++)
        has_room = frame->rule.is_hidden || add_frame(table, &node, frame->key, frame);
    /* The shim's frames are left out, but time in its own code must not pass for the caller's. */
    if (has_room && stack->count && end[-1].rule.is_hidden)
        has_room =
            find_or_add_frame(table, &node, unwind_extend_key(end[-1].key, end - 1), end - 1);
    *cut = has_room ? stack->cut : RECORD_CUT_TABLE;
    return node;
}

uint32_t time_store_add_mixed_stack(struct time_table *table, const struct unwind_stack *native,
                                    const uintptr_t *addresses, unsigned count,
                                    enum record_cut *cut)
{
    const struct unwind_frame *twin = native->frames, *last = twin + native->count - 1;
    uint64_t key = UNWIND_ROOT_KEY;
    uint32_t node = 0;
    bool has_room = true;
    while (count-- && has_room) {
        struct unwind_frame frame = {.pc = addresses[count]};
        if ((frame.pc ^ RECORD_SCRIPT_FRAME) - 1 >= script_names_frame_count()) {
            while (twin < last && twin->pc != frame.pc)
                twin++;
            frame.rule = twin->rule;
        }
        has_room = find_or_add_frame(table, &node, key = unwind_extend_key(key, &frame), &frame);
    }
    if (has_room && last->rule.is_hidden)
        has_room = find_or_add_frame(table, &node, unwind_extend_key(key, last), last);
    *cut = has_room ? *cut : RECORD_CUT_TABLE;
    return node;
}

uint32_t time_store_add_function(struct time_table *table, uintptr_t start)
{
    struct unwind_frame frame = {.pc = start + 1, .rule.module = (uint16_t)modules_find(start)};
    frame.key = unwind_extend_key(UNWIND_ROOT_KEY, &frame);
    enum record_cut cut;
    return time_store_add_stack(table, &(struct unwind_stack){&frame, 1, RECORD_WHOLE}, &cut);
}

uint32_t time_store_add_thread(struct time_table *table, uint32_t serial, int id,
                               const char name[RECORD_THREAD_NAME_SIZE])
{
    uint64_t hash = key_mix(key_mix(0, THREAD_KEY), serial);
    if (!serial)
        hash = key_mix_text(hash, name);
    struct time_thread *entry = TIME_TABLE_AT(thread, table, find(table, hash));
    if (entry) {
        if (serial) /* a thread is known by its last name */
            memcpy(entry->name, name, sizeof entry->name);
        return offset_of(table, entry);
    }
    if (!(entry = allocate(table, sizeof *entry)))
        return 0;
    *entry = (struct time_thread){.key.hash = hash, .id = serial ? id : 0};
    memcpy(entry->name, name, sizeof entry->name);
    return publish(table, &entry->key, NULL, NULL);
}

uint32_t time_store_add_site(struct time_table *table, uint32_t thread, uint32_t node,
                             enum record_cut cut, bool is_blocked)
{
    uint64_t hash = key_mix(key_mix(key_mix(0, SITE_KEY), (uint64_t)thread << 32 | node),
                            cut * 2U + is_blocked);
    uint32_t known = find(table, hash);
    struct time_site *site = known ? NULL : allocate(table, sizeof *site);
    if (!site)
        return known;
    *site = (struct time_site){.key.hash = hash,
                               .node = node,
                               .thread = thread,
                               .cut = (uint8_t)cut,
                               .is_blocked = is_blocked};
    return publish(table, &site->key, &table->last_site, &site->earlier);
}

void time_store_charge(struct time_table *table, uint32_t offset, uint64_t cpu, uint64_t wall)
{
    struct time_site *site = TIME_TABLE_AT(site, table, offset);
    if (cpu)
        __atomic_fetch_add(site ? &site->cpu : &table->dropped, cpu, __ATOMIC_RELAXED);
    if (wall && site)
        __atomic_fetch_add(&site->wall, wall, __ATOMIC_RELAXED);
}
