#include "profile/runtimes/script_frames.h"

#include "profile/runtimes/runtimes.h"

enum role { ROLE_NATIVE, ROLE_SCRIPT, ROLE_INTERPRETER, ROLE_API };

uint32_t script_frames_add(struct profile *profile, const char *function, const char *file,
                           uint32_t line)
{
    struct frame frame = {
        .function = function, .file = file, .line = line, .language = LANGUAGE_PYTHON};
    return profile_add_location(profile, NO_MODULE, 0, &frame, 1);
}

static enum role role_of(const struct profile *profile, const struct location *location)
{
    const struct frame *frame =
        location->frame_count ? &location->frames[location->frame_count - 1] : NULL;
    if (frame && frame->language != LANGUAGE_NATIVE)
        return ROLE_SCRIPT;
    if (location->module == NO_MODULE)
        return ROLE_NATIVE;
    const struct module *module = &profile->modules.items[location->module];
    bool is_interpreter = runtime_is_interpreter(module->path);
    /* A program may have the interpreter linked in, and then only the names tell the two apart. */
    if (frame && runtime_is_api(frame->function) && (is_interpreter || module->main))
        return ROLE_API;
    return is_interpreter ? ROLE_INTERPRETER : ROLE_NATIVE;
}

static void fold_stack(struct profile *profile, struct sample *sample, const uint8_t *roles,
                       uint32_t *kept)
{
    size_t innermost = 0, depth = 0;
    while (innermost < sample->depth && roles[sample->stack[innermost]] != ROLE_SCRIPT)
        innermost++;
    if (innermost == sample->depth)
        return;
    for (size_t level = 0; level < sample->depth; level++) {
        enum role role = roles[sample->stack[level]];
        if (role == ROLE_NATIVE || role == ROLE_SCRIPT ||
            (role == ROLE_API && level < innermost &&
             roles[sample->stack[level + 1]] == ROLE_NATIVE))
            kept[depth++] = sample->stack[level];
    }
    profile_set_stack(profile, sample, kept, depth);
}

void script_frames_fold(struct profile *profile)
{
    uint8_t *roles = memory_zeroed(profile->locations.count, sizeof(*roles));
    bool has_script = false;
    for (size_t i = 0; i < profile->locations.count; i++) {
        roles[i] = role_of(profile, &profile->locations.items[i]);
        has_script |= roles[i] == ROLE_SCRIPT;
    }
    VECTOR(uint32_t) kept = {0};
    for (size_t i = 0; has_script && i < profile->samples.count; i++) {
        struct sample *sample = &profile->samples.items[i];
        kept.count = 0;
        fold_stack(profile, sample, roles, vector_extend(&kept, sample->depth));
    }
    vector_free(&kept);
    free(roles);
}
