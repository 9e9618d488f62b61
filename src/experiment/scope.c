#include "experiment/scope.h"

#include "analysis/blame/name_hints.h"
#include "util/text.h"
#include "util/text_list.h"

bool scope_may_hold_module(const struct scope *scope, const char *module, const char *program)
{
    struct frame frame = {.function = "", .module = module};
    enum origin origin = origin_of(&frame, program, &scope->rules->origins);
    bool names_sources =
        scope->fixed_lines.count || scope->sources.own.count || scope->rules->origins.own.count;
    return *module == '/' && (origin >= (names_sources ? ORIGIN_LIBRARY : ORIGIN_INSTALLED) ||
                              origin_is_claimed(&frame, &scope->sources));
}

static bool is_line(struct coz_line line, const struct frame *frame)
{
    if (line.number != frame->line || !text_ends_with(frame->file, line.file))
        return false;
    size_t folders = strlen(frame->file) - strlen(line.file);
    return !folders || frame->file[folders - 1] == '/';
}

static bool is_wrapper(const struct blame_rules *rules, const char *function)
{
    return !text_list_matches(rules->not_wrappers.items, rules->not_wrappers.count, function) &&
           (text_list_matches(rules->wrappers.items, rules->wrappers.count, function) ||
            name_hints_of(function) & HINT_IS_ALLOCATOR);
}

bool scope_holds(const struct scope *scope, const struct frame *frame, const char *program)
{
    if (!frame->file || !frame->line)
        return false;
    for (size_t i = 0; i < scope->fixed_lines.count; i++)
        if (is_line(scope->fixed_lines.items[i], frame))
            return true;
    if (scope->fixed_lines.count ||
        (scope->skips_wrappers && is_wrapper(scope->rules, frame->function)))
        return false;
    if (scope->sources.own.count)
        return origin_is_claimed(frame, &scope->sources);
    return origin_of(frame, program, &scope->rules->origins) >= ORIGIN_INSTALLED;
}
