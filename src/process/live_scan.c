#include "process/live_scan.h"

#include <stdlib.h>
#include <unistd.h>

#include "util/memory.h"

enum { MOST_SITES = 1 << 23 };

static bool mend_site(struct scan_site *site, const struct scan_result *result, uint32_t last_id)
{
    site->root_name[SCAN_NAME_SIZE - 1] = '\0';
    return site->id > last_id && site->root_kind < SCAN_ROOTS && site->link_count <= SCAN_LINKS &&
           site->root_module <= result->module_count;
}

static bool mend(struct scan_result *result)
{
    for (uint32_t i = 0; i < result->site_count; i++)
        if (!mend_site(&result->sites[i], result, i ? result->sites[i - 1].id : 0))
            return false;
    for (uint32_t i = 0; i < result->module_count; i++) {
        struct scan_module *module = &scan_record_modules(result)[i];
        module->path[sizeof(module->path) - 1] = '\0';
        if (module->record.build_id_size > sizeof(module->record.build_id) ||
            module->record.is_main > 1)
            return false;
    }
    return true;
}

struct scan_result *live_scan_read(int file, uint64_t offset)
{
    struct scan_result head;
    if (!offset || pread(file, &head, sizeof(head), offset) != sizeof(head) || !head.number ||
        head.cause >= SCAN_CAUSES || head.site_count > MOST_SITES ||
        head.module_count > SCAN_MOST_MODULES)
        return NULL;
    size_t size = scan_record_size(head.site_count, head.module_count), rest = size - sizeof(head);
    struct scan_result *result = memory_zeroed(1, size);
    *result = head;
    /* The number changes first when a later scan takes the place. */
    if (pread(file, result->sites, rest, offset + sizeof(head)) == (ssize_t)rest &&
        pread(file, &head, sizeof(head), offset) == sizeof(head) && head.number == result->number &&
        mend(result))
        return result;
    free(result);
    return NULL;
}
