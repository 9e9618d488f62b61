#include "target/headroom.h"

#include "common/os_call.h"
#include "common/proc_text.h"

#include <limits.h>
#include <string.h>

/* The files of cgroups, versions 2 and 1. */
static const struct hierarchy {
    const char *line, *mount, *limits[2], *usage, *caches[2];
} HIERARCHIES[] = {
    {"0::",
     "/sys/fs/cgroup",
     {"memory.max", "memory.high"},
     "memory.current",
     {"\ninactive_file ", "\nactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     {"memory.limit_in_bytes"},
     "memory.usage_in_bytes",
     {"\ntotal_inactive_file ", "\ntotal_active_file "}},
};

enum { TEXT_SIZE = 4096 };

/* The number that follows `key` in the text, or `otherwise`. */
static uint64_t number_after(const char *text, const char *key, uint64_t otherwise)
{
    const char *digits = strstr(text, key);
    if (!digits)
        return otherwise;
    digits += strlen(key);
    digits += strspn(digits, " ");
    return *digits >= '0' && *digits <= '9' ? proc_text_number(&digits, 10) : otherwise;
}

static uint64_t read_number(char *text, const char *folder, const char *file, const char *key,
                            uint64_t otherwise)
{
    char path[PATH_MAX];
    emit_string(path, sizeof path, "%s/%s", folder, file);
    os_read_file(path, text, TEXT_SIZE);
    return number_after(text, key, otherwise);
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t room_in_group(const struct hierarchy *hierarchy, const char *folder)
{
    char text[TEXT_SIZE];
    uint64_t limit = UINT64_MAX;
    for (int i = 0; i < 2 && hierarchy->limits[i]; i++)
        limit = least(limit, read_number(text, folder, hierarchy->limits[i], "", UINT64_MAX));
    if (limit > INT64_MAX / 2)
        return UINT64_MAX;
    uint64_t used = read_number(text, folder, hierarchy->usage, "", 0);
    used -= least(used, read_number(text, folder, "memory.stat", hierarchy->caches[0], 0));
    used -= least(used, number_after(text, hierarchy->caches[1], 0));
    return limit - least(limit, used);
}

/* A limit binds all groups below it. In a container only the top one may be mounted. */
static uint64_t room_in_hierarchy(const struct hierarchy *hierarchy)
{
    char folder[PATH_MAX], text[TEXT_SIZE];
    os_read_file("/proc/self/cgroup", text, sizeof text);
    const char *group = strstr(text, hierarchy->line);
    if (!group)
        return UINT64_MAX;
    group += strlen(hierarchy->line);
    emit_string(folder, sizeof folder, "%s%.*s", hierarchy->mount, (int)strcspn(group, "\n"),
                group);
    uint64_t room = UINT64_MAX;
    for (; strlen(folder) >= strlen(hierarchy->mount); *strrchr(folder, '/') = '\0')
        room = least(room, room_in_group(hierarchy, folder));
    return room;
}

uint64_t headroom_bytes(void)
{
    char text[TEXT_SIZE];
    uint64_t room = read_number(text, "/proc", "meminfo", "MemAvailable:", UINT64_MAX >> 10) << 10;
    for (size_t i = 0; i < sizeof HIERARCHIES / sizeof *HIERARCHIES; i++)
        room = least(room, room_in_hierarchy(&HIERARCHIES[i]));
    return room;
}
