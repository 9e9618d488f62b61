#include "profile/python_frames.h"

#include <ctype.h>

#include "util/cursor.h"
#include "util/text.h"

enum role { ROLE_NATIVE, ROLE_PYTHON, ROLE_INTERPRETER, ROLE_API };

uint32_t python_frames_add(struct profile *profile, const char *function, const char *file,
                           uint32_t line)
{
    struct frame frame = {
        .function = function, .file = file, .line = line, .language = LANGUAGE_PYTHON};
    return profile_add_location(profile, NO_MODULE, 0, &frame, 1);
}

bool python_frames_is_interpreter(const char *module)
{
    struct cursor name = cursor_of(module ? text_basename(module) : "");
    cursor_take(&name, "lib");
    return cursor_take(&name, "python") && (cursor_done(name) || isdigit((unsigned char)*name.at));
}

static bool is_api(const char *function)
{
    return text_starts_with(function + (*function == '_'), "Py");
}

static enum role role_of(const struct profile *profile, const struct location *location)
{
    const struct frame *frame =
        location->frame_count ? &location->frames[location->frame_count - 1] : NULL;
    if (frame && frame->language == LANGUAGE_PYTHON)
        return ROLE_PYTHON;
    if (location->module == NO_MODULE)
        return ROLE_NATIVE;
    const struct module *module = &profile->modules.items[location->module];
    bool is_interpreter = python_frames_is_interpreter(module->path);
    /* A program may have the interpreter linked in, and then only the names tell the two apart. */
    if (frame && is_api(frame->function) && (is_interpreter || module->main))
        return ROLE_API;
    return is_interpreter ? ROLE_INTERPRETER : ROLE_NATIVE;
}

static void fold_stack(struct profile *profile, struct sample *sample, const uint8_t *roles,
                       uint32_t *kept)
{
    size_t innermost = 0, depth = 0;
    while (innermost < sample->depth && roles[sample->stack[innermost]] != ROLE_PYTHON)
        innermost++;
    if (innermost == sample->depth)
        return;
    for (size_t level = 0; level < sample->depth; level++) {
        enum role role = roles[sample->stack[level]];
        if (role == ROLE_NATIVE || role == ROLE_PYTHON ||
            (role == ROLE_API && level < innermost &&
             roles[sample->stack[level + 1]] == ROLE_NATIVE))
            kept[depth++] = sample->stack[level];
    }
    profile_set_stack(profile, sample, kept, depth);
}

void python_frames_fold(struct profile *profile)
{
    uint8_t *roles = memory_zeroed(profile->locations.count, sizeof(*roles));
    bool has_python = false;
    for (size_t i = 0; i < profile->locations.count; i++) {
        roles[i] = role_of(profile, &profile->locations.items[i]);
        has_python |= roles[i] == ROLE_PYTHON;
    }
    VECTOR(uint32_t) kept = {0};
    for (size_t i = 0; has_python && i < profile->samples.count; i++) {
        struct sample *sample = &profile->samples.items[i];
        kept.count = 0;
        fold_stack(profile, sample, roles, vector_extend(&kept, sample->depth));
    }
    vector_free(&kept);
    free(roles);
}
