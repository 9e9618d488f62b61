#include "profile/profiler_frames.h"

#include "util/intern.h"
#include "util/text.h"

static const char LABEL[] = "[heap profiling]";

bool profiler_frames_contain(const struct frame *frame)
{
    return frame->function && strcmp(frame->function, LABEL) == 0;
}

/* An attached shim has no file. */
static bool is_shim(const char *path)
{
    return text_starts_with(text_basename(path), "libheapsamp.so") ||
           strcmp(path, "[heapsamp]") == 0;
}

void profiler_frames_label(struct profile *profile)
{
    if (!profile->types.count ||
        strcmp(profile->types.items[profile->default_type].unit, "nanoseconds") != 0)
        return;
    for (size_t i = 0; i < profile->locations.count; i++) {
        struct location *location = &profile->locations.items[i];
        const char *path = profile_module_path(profile, location);
        if (path && is_shim(path))
            profile_set_frames(profile, i,
                               &(struct frame){.function = intern(LABEL), .module = path}, 1);
    }
}
