#include "profile/allocator_frames.h"

#include "util/text.h"
#include "util/text_list.h"

/* An allocator's inner functions have names of all kinds, but they are never many. */
enum { MOST_ALLOCATOR_FRAMES = 16 };

enum role { ROLE_PROGRAM, ROLE_INNER, ROLE_ENTRY };

static const char *const libraries[] = {"libtcmalloc*", "libjemalloc*"};

/* Each also counts after one of the prefixes. */
static const char *const entries[] = {
    "malloc",  "calloc",        "realloc",        "reallocarray",   "memalign",
    "valloc",  "aligned_alloc", "pvalloc",        "posix_memalign", "mallocx",
    "rallocx", "xallocx",       "malloc_default",
};
static const char *const entry_prefixes[] = {"", "tc_", "je_", "_rjem_", "_rjem_je_", "__libc_"};
static const char *const cxx_entries[] = {"operator new*", "tc_new*", "fallbackNewImpl<*",
                                          "fallback_impl<*", "newImpl<*"};
static const char *const inner_functions[] = {"tcmalloc::*", "MallocHook::*", "prof_backtrace*",
                                              "je_prof_*",   "_rjem_je_*",    "runtime.malloc*"};

static bool is_entry(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(entry_prefixes); i++)
        for (size_t j = 0; text_starts_with(name, entry_prefixes[i]) && j < COUNT_OF(entries); j++)
            if (strcmp(name + strlen(entry_prefixes[i]), entries[j]) == 0)
                return true;
    return TEXT_LIST_MATCHES(cxx_entries, name);
}

static enum role role_of(const struct profile *profile, const struct location *location)
{
    const char *name =
        location->frame_count ? location->frames[location->frame_count - 1].function : "";
    const char *path = profile_module_path(profile, location);
    if (is_entry(name))
        return ROLE_ENTRY;
    if (TEXT_LIST_MATCHES(inner_functions, name) ||
        (path && TEXT_LIST_MATCHES(libraries, text_basename(path))))
        return ROLE_INNER;
    return ROLE_PROGRAM;
}

void allocator_frames_drop(struct profile *profile)
{
    if (!profile->allocator_frames)
        return;
    uint8_t *roles = memory_zeroed(profile->locations.count, sizeof(*roles));
    for (size_t i = 0; i < profile->locations.count; i++)
        roles[i] = role_of(profile, &profile->locations.items[i]);
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample *sample = &profile->samples.items[i];
        size_t dropped = 0;
        for (size_t level = 0; level + 1 < sample->depth; level++) {
            enum role role = roles[sample->stack[level]];
            if (role == ROLE_ENTRY || (role == ROLE_INNER && level == dropped))
                dropped = level + 1;
            else if (level >= dropped + MOST_ALLOCATOR_FRAMES)
                break;
        }
        sample->stack += dropped;
        sample->depth -= dropped;
    }
    free(roles);
}
