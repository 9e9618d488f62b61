#include "process/family.h"

#include <unistd.h>

/* Only new pids are read, so an update costs little more than a listing of /proc. */
static void list_new_processes(struct family *family, struct process_list *fresh)
{
    struct process_ids pids = {0};
    if (!process_list_numbers("/proc", &pids))
        return;
    struct map present = {0};
    for (size_t i = 0; i < pids.count; i++) {
        const pid_t pid = pids.items[i];
        struct process process;
        *map_at(&present, pid) = true;
        if (!map_get(&family->looked_at, pid) && pid != getpid() && process_read(pid, &process))
            vector_push(fresh, process);
    }
    vector_free(&pids);
    map_free(&family->looked_at);
    family->looked_at = present;
}

static void add_descendants(struct family *family)
{
    struct process_list fresh = {0};
    struct map is_member = {0};
    list_new_processes(family, &fresh);
    for (size_t i = 0; i < family->members.count; i++)
        *map_at(&is_member, family->members.items[i].pid) = true;
    /* Pids wrap around, so a child may be listed before its parent. */
    for (size_t before = 0; before != family->members.count;) {
        before = family->members.count;
        for (size_t i = 0; i < fresh.count; i++)
            if (map_get(&is_member, fresh.items[i].parent) &&
                !(*map_at(&is_member, fresh.items[i].pid))++)
                vector_push(&family->members, fresh.items[i]);
    }
    map_free(&is_member);
    vector_free(&fresh);
}

void family_update(struct family *family, bool with_children)
{
    size_t count = 0;
    for (size_t i = 0; i < family->members.count; i++)
        if (process_refresh(&family->members.items[i]))
            family->members.items[count++] = family->members.items[i];
    family->members.count = count;
    if (with_children)
        add_descendants(family);
}

void family_free(struct family *family)
{
    vector_free(&family->members);
    map_free(&family->looked_at);
}
