#include "analysis/rank/grouping.h"

#include "util/intern.h"
#include "util/text.h"

static struct frame frame_of_group(struct grouping grouping, const struct frame_list *frames,
                                   const char *thread)
{
    if (grouping.key == GROUP_THREAD)
        return (struct frame){.function = thread ?: intern("[unknown]")};
    struct frame frame = frames->items[blame_frame(grouping.blame, frames->items, frames->count)];
    frame.inlined = false;
    if (grouping.key == GROUP_FUNCTION)
        frame.line = 0;
    if (grouping.key == GROUP_MODULE)
        return (struct frame){.function =
                                  intern(frame.module ? text_basename(frame.module) : "[unknown]"),
                              .module = frame.module,
                              .unresolved = true};
    return frame;
}

void grouping_apply(struct grouping grouping, const struct profile *profile, struct paths *paths,
                    uint32_t *path_of_sample)
{
    struct frame_list frames = {0};
    for (size_t i = 0; grouping.key != GROUP_PATH && i < profile->samples.count; i++) {
        paths_frames(paths, path_of_sample[i], &frames);
        struct frame frame = frame_of_group(grouping, &frames, profile->samples.items[i].thread);
        path_of_sample[i] = paths_add(paths, &frame, 1, KIND_MALLOC, CUT_NONE);
    }
    vector_free(&frames);
}
