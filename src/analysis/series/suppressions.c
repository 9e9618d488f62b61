#include "analysis/series/suppressions.h"

#include "util/intern.h"
#include "util/lines.h"
#include "util/text.h"

static void add_pattern(struct suppressions *suppressions, struct cursor pattern,
                        const char *except, const char *source)
{
    const char *written = intern_cursor(pattern);
    bool at_start = cursor_take_byte(&pattern, '^'), at_end = cursor_drop_suffix(&pattern, "$");
    const char *whole = intern_format("%s%.*s%s", at_start ? "" : "*", (int)cursor_size(pattern),
                                      pattern.at, at_end ? "" : "*");
    for (size_t i = 0; i < suppressions->list.count; i++)
        if (suppressions->list.items[i].written == written)
            return;
    vector_push(&suppressions->list, {written, whole, except, source});
}

struct error *suppressions_read(struct suppressions *suppressions, const struct input *input)
{
    struct lines lines = lines_of(input->name, input->bytes);
    for (struct cursor line; lines_next(&lines, &line);) {
        line = cursor_trim(line);
        if (cursor_done(line) || *line.at == '#')
            continue;
        if (!cursor_take(&line, "leak:"))
            return lines_error(&lines, "a suppression has the form leak:PATTERN");
        line = cursor_trim(line);
        if (cursor_done(line) || cursor_equals(line, "^") || cursor_equals(line, "$"))
            return lines_error(&lines, "the pattern is empty, and would hide every leak");
        add_pattern(suppressions, line, NULL, NULL);
    }
    return lines_finish(&lines);
}

void suppressions_add_module(struct suppressions *suppressions, const struct module *module)
{
    const char *name = text_basename(module->path ?: "");
    if (module->lsan.is_off)
        add_pattern(suppressions, cursor_of("*"), NULL,
                    intern_format("%s's __lsan_is_turned_off", name));
    struct lines lines = lines_of(name, cursor_of(module->lsan.suppressions ?: ""));
    for (struct cursor line; lines_next(&lines, &line);) {
        line = cursor_trim(line);
        if (cursor_take(&line, "leak:") && !cursor_done(line))
            add_pattern(suppressions, cursor_trim(line), NULL,
                        intern_format("%s's __lsan_default_suppressions", name));
    }
}

void suppressions_add_known(struct suppressions *suppressions)
{
    /* The exception makes the object that programs point to, so a forgotten one is still found. */
    static const struct {
        const char *pattern, *except, *reason;
    } known[] = {
        {"libfontconfig.so", "FcPatternCreate", "fontconfig links its blocks by offsets"},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        add_pattern(suppressions, cursor_of(known[i].pattern), intern(known[i].except),
                    intern_format("heapsamp's own list, since %s", known[i].reason));
}

/* LeakSanitizer prints a C++ function with its parameters, and a template with its return type too.
 * Our names have neither, so this gives the pattern without them. */
static const char *bare_name(const char *pattern)
{
    const char *start = pattern, *end = pattern + strlen(pattern), *space = NULL;
    int depth = 0;
    for (const char *at = pattern; *at; at++) {
        if (text_starts_with(at, "operator")) {
            at += strlen("operator");
            at += text_starts_with(at, "()") ? 1 : (int)strspn(at, " <>=-") - 1;
            continue;
        }
        if (*at == ' ' && !depth) {
            space = at;
        } else if (*at == '(' && !depth && at > pattern + 1 &&
                   !text_starts_with(at, "(anonymous")) {
            end = at;
            start = space && at[-1] == '>' ? space + 1 : start;
        }
        depth += (*at == '(' || *at == '<') - (depth && (*at == ')' || *at == '>'));
    }
    return intern_bytes(start, end - start);
}

const struct suppression **suppressions_match(const struct suppressions *suppressions,
                                              const struct paths *paths)
{
    const struct suppression **found =
        (const struct suppression **)memory_zeroed(paths->list.count, sizeof(void *));
    const struct frame *frames = paths->frames.items;
    bool *matches = memory_zeroed(paths->frames.count, sizeof(*matches));
    for (size_t rule = 0; rule < suppressions->list.count; rule++) {
        const struct suppression *suppression = &suppressions->list.items[rule];
        const char *pattern = suppression->whole, *bare = bare_name(pattern);
        for (size_t i = 0; i < paths->frames.count; i++)
            matches[i] = text_matches(pattern, frames[i].function) ||
                         text_matches(bare, frames[i].function) ||
                         (frames[i].file && text_matches(pattern, frames[i].file)) ||
                         (frames[i].module && text_matches(pattern, frames[i].module));
        for (size_t i = 0; i < paths->list.count; i++) {
            const struct path *path = &paths->list.items[i];
            for (size_t level = 0; level < path->depth && !found[i]; level++) {
                if (frames[path->frames[level]].function == suppression->except)
                    break;
                found[i] = matches[path->frames[level]] ? suppression : NULL;
            }
        }
    }
    free(matches);
    return found;
}

void suppressions_free(struct suppressions *suppressions)
{
    vector_free(&suppressions->list);
}
