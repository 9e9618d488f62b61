#include "symbol/given_names.h"

#include "symbol/demangle.h"

void given_names_demangle(struct profile *profile)
{
    struct frame_list frames = {0};
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = &profile->locations.items[i];
        frames.count = 0;
        vector_append(&frames, location->frames, location->frame_count);
        bool changed = false;
        for (size_t j = 0; j < frames.count; j++) {
            struct frame *frame = &frames.items[j];
            const char *name = *frame->function == '_' ? demangle_mangled(frame->function) : NULL;
            if (!name)
                continue;
            frame->symbol = frame->function;
            frame->function = name;
            changed = true;
        }
        if (changed)
            profile_set_frames(profile, i, frames.items, frames.count);
    }
    vector_free(&frames);
}
