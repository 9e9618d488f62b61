#include "common/scan_record.h"

#include <string.h>

size_t scan_record_size(const struct scan_result *head)
{
    if (head->site_count > SCAN_MOST_SITES || head->module_count > SCAN_MOST_MODULES ||
        head->watched_count > SCAN_MOST_WATCHED || head->name_count > SCAN_MOST_NAMES ||
        head->stack_count > head->site_count || head->lead_count > SCAN_MOST_LEADS ||
        head->content_count > SCAN_MOST_CONTENTS)
        return 0;
    return sizeof *head + head->site_count * sizeof(struct scan_site) +
           head->stack_count * sizeof(struct call_stack) +
           head->lead_count * sizeof(struct scan_lead) +
           head->content_count * sizeof(struct scan_content) +
           head->module_count * sizeof(struct scan_module) +
           head->watched_count * sizeof(struct scan_watched) +
           head->name_count * sizeof(struct scan_name);
}

uint64_t scan_record_checksum(const struct scan_result *result)
{
    uint64_t sum = 1, word;
    for (size_t at = sizeof sum, size = scan_record_size(result); at < size; at += sizeof word) {
        memcpy(&word, (const char *)result + at, sizeof word);
        sum = (sum ^ sum >> 32 ^ word) * 0x9e3779b97f4a7c15UL;
    }
    return sum;
}

static bool are_leads_sound(const struct scan_result *result)
{
    bool is_sound = true;
    for (uint32_t i = 0; i < result->stack_count; i++)
        is_sound &= scan_record_stacks(result)[i].count <= CALL_SITE_FRAMES;
    for (uint32_t i = 0; i < result->lead_count; i++) {
        const struct scan_lead *lead = &scan_record_leads(result)[i];
        is_sound &= lead->kind < EVENT_KINDS && lead->stack.count <= CALL_SITE_FRAMES &&
                    lead->owner.count <= CALL_SITE_FRAMES;
    }
    for (uint32_t i = 0; i < result->content_count; i++) {
        const struct scan_content *content = &scan_record_contents(result)[i];
        is_sound &= content->kind < SCAN_CONTENT_KINDS && !content->text[SCAN_CONTENT_SIZE];
    }
    return is_sound;
}

bool scan_record_is_sound(const struct scan_result *result, size_t size)
{
    if (size != scan_record_size(result) || result->checksum != scan_record_checksum(result) ||
        result->cause >= SCAN_CAUSES || !are_leads_sound(result))
        return false;
    for (const struct scan_site *site = result->sites; site < result->sites + result->site_count;
         site++)
        if (site->id <= (site > result->sites ? site[-1].id : 0) ||
            site->id >= SCAN_MOST_SITES + CALL_SITE_LIMIT ||
            (site->id >= SCAN_MOST_SITES) !=
                (site >= result->sites + result->site_count - result->stack_count) ||
            site->root_kind >= SCAN_ROOTS || site->link_count > SCAN_LINKS ||
            site->root_module > result->module_count || site->root_name[SCAN_NAME_SIZE - 1])
            return false;
    for (uint32_t i = 0; i < result->module_count; i++) {
        const struct scan_module *module = &scan_record_modules(result)[i];
        if (module->record.build_id_size > sizeof module->record.build_id ||
            module->record.is_main > 1 || module->path[sizeof module->path - 1])
            return false;
    }
    for (uint32_t i = 0; i < result->name_count; i++) {
        const struct scan_name *name = &scan_record_names(result)[i];
        if (name->root_kind >= SCAN_ROOTS || name->type[sizeof name->type - 1] ||
            name->variable[sizeof name->variable - 1] || name->place[sizeof name->place - 1] ||
            name->path[sizeof name->path - 1])
            return false;
    }
    return true;
}

const struct scan_name *scan_record_find_name(const struct scan_result *result, uint32_t id)
{
    for (uint32_t i = 0; result && i < result->name_count; i++)
        if (scan_record_names(result)[i].site == id)
            return &scan_record_names(result)[i];
    return NULL;
}

const struct scan_site *scan_record_find_site(const struct scan_result *result, uint32_t id)
{
    for (uint32_t low = 0, high = result ? result->site_count : 0; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (result->sites[middle].id == id)
            return &result->sites[middle];
        if (result->sites[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

const char *scan_record_explain(enum scan_failure failure)
{
    static const char *const REASONS[SCAN_FAILURES] = {
        [SCAN_NO_FAILURE] = "",
        [SCAN_SHORT_OF_MEMORY] = "there is too little free memory",
        [SCAN_UNREADABLE] =
            ("the process's memory may not be read, neither from outside nor by the "
             "process itself; a sandbox or a missing /proc can do that"),
        [SCAN_TOO_SPARSE] =
            ("the process may not see which of its pages are in use, as after a change "
             "of user, and has reserved too many to read them all"),
        [SCAN_UNKNOWN_BLOCKS] = ("some blocks could not be recorded: memory was short, or they are "
                                 "oddly aligned"),
        [SCAN_BRIEF_CHILD] = "this forked child ran too briefly to be worth one",
        [SCAN_TOO_SLOW] = "the exiting program could not wait for it any longer",
        [SCAN_NO_SCANNER] = "the part of heapsamp run that scans has stopped",
        [SCAN_NO_ROOM] = "the live profile has no room for the result",
        [SCAN_INTERRUPTED] = "the process has ended",
    };
    return REASONS[failure];
}

uint64_t scan_record_next_gap(int64_t interval, uint64_t age, uint64_t spent)
{
    enum {
        TIME_SHARE = 50, /* scans take one part in this many of a processor */
        AGE_SHARE = 4,   /* and come more seldom as the process ages */
    };
    /* So that a short run gets its first few without waiting for that share. */
    const uint64_t free_time = 30000000, shortest = 250000000, longest = 60000000000;
    if (interval >= 0)
        return interval ? (uint64_t)interval : UINT64_MAX;
    const uint64_t gap = age / AGE_SHARE < shortest  ? shortest
                         : age / AGE_SHARE < longest ? age / AGE_SHARE
                                                     : longest;
    const uint64_t paid_at = spent > free_time ? (spent - free_time) * TIME_SHARE : 0;
    return paid_at > age + gap ? paid_at - age : gap;
}
