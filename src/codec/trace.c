#include "codec/trace.h"

#include <inttypes.h>

#include "util/intern.h"
#include "util/text.h"

static bool is_hex_literal(struct cursor text, uint64_t *value)
{
    return (cursor_take(&text, "0x") || cursor_take(&text, "0X")) && cursor_hex(&text, value) &&
           cursor_done(text);
}

void trace_parse_symbol(struct cursor text, struct trace_frame *frame)
{
    const char *plus = memrchr(text.at, '+', cursor_size(text));
    if (plus && plus > text.at) {
        struct cursor digits = {plus + 1, text.end};
        uint64_t offset;
        if (is_hex_literal(digits, &offset) ||
            (cursor_unsigned(&digits, &offset) && cursor_done(digits))) {
            frame->offset = offset;
            text.end = plus;
        }
    }
    uint64_t address;
    if (is_hex_literal(text, &address))
        frame->address = address;
    else if (!cursor_done(text) && !cursor_equals(text, "[unknown]"))
        frame->function = intern_cursor(text);
}

/* Both a symbol and a path may hold spaces and brackets, but only in pairs. */
static const char *take_module(struct cursor *text)
{
    if (cursor_done(*text) || text->end[-1] != ')')
        return NULL;
    const char *open = text->end;
    size_t depth = 0;
    do {
        open--;
        depth += (*open == ')') - (*open == '(');
    } while (depth && open > text->at);
    if (depth || (open > text->at && open[-1] != ' '))
        return NULL;
    struct cursor path = {open + 1, text->end - 1};
    text->end = open;
    cursor_drop_suffix(&path, " (deleted)");
    if (cursor_done(path) || cursor_equals(path, "[unknown]"))
        return NULL;
    return intern_cursor(path);
}

bool trace_parse_perf_frame(struct cursor text, struct trace_frame *frame)
{
    *frame = (struct trace_frame){0};
    struct cursor address = cursor_word(&text);
    if (!cursor_hex(&address, &frame->address) || !cursor_done(address))
        return false;
    frame->inlined = cursor_drop_suffix(&text, " (inlined)");
    frame->module = frame->inlined ? NULL : take_module(&text);
    trace_parse_symbol(cursor_trim(text), frame);
    return true;
}

bool trace_frame_is_whole(struct cursor text)
{
    struct cursor rest = text, word = cursor_last_word(&rest);
    const char *after_module = memrchr(word.at, '`', cursor_size(word));
    word.at = after_module ? after_module + 1 : word.at;
    struct trace_frame frame = {0};
    trace_parse_symbol(word, &frame);
    return frame.offset || frame.address || take_module(&text);
}

struct frame trace_named_frame(const char *name, const char *module)
{
    struct trace_frame parsed = {0};
    trace_parse_symbol(cursor_of(name), &parsed);
    const char *base = parsed.function;
    bool is_module = base && base != name &&
                     (module ? strcmp(base, text_basename(module)) == 0 : !!strstr(base, ".so"));
    return (struct frame){.function = name, .module = module, .unresolved = !base || is_module};
}

static uint32_t locate(struct profile *profile, const struct trace_frame *traced)
{
    struct frame frame = {.function = traced->function,
                          .module = traced->module,
                          .file = traced->file,
                          .line = traced->line,
                          .inlined = traced->inlined};
    if (frame.function)
        return profile_add_location(profile, NO_MODULE, 0, &frame, 1);
    if (!frame.module)
        return profile_add_location(profile, NO_MODULE, traced->address, NULL, 0);
    /* An address in JIT code may yet be found in a map. */
    bool is_jit = text_ends_with(frame.module, ".map");
    frame.function =
        is_jit || traced->is_absolute
            ? intern_format("0x%" PRIx64, traced->address)
            : intern_format("%s+0x%" PRIx64, text_basename(frame.module), traced->address);
    frame.unresolved = true;
    return profile_add_location(profile, NO_MODULE, is_jit ? traced->address : 0, &frame, 1);
}

struct sample *trace_add_sample(struct profile *profile, const struct trace_frame *frames,
                                size_t depth, int64_t count)
{
    uint32_t *stack = memory_zeroed(depth, sizeof(*stack));
    for (size_t i = 0; i < depth; i++)
        stack[i] = locate(profile, &frames[i]);
    struct sample *sample = profile_add_sample(profile, stack, depth);
    sample->values[0] = count;
    free(stack);
    return sample;
}

static int by_time(const void *left, const void *right, void *context)
{
    const struct sample *samples = context;
    size_t ours = *(const size_t *)left, theirs = *(const size_t *)right;
    return COMPARE(samples[ours].time, samples[theirs].time) ?: COMPARE(ours, theirs);
}

void trace_order_by_time(struct profile *profile)
{
    profile->timed = true;
    size_t count = profile->samples.count;
    if (!count)
        return;
    struct sample *samples = profile->samples.items;
    size_t *order = memory_zeroed(count, sizeof(*order));
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof(*order), by_time, samples);
    struct sample *unsorted = memory_copy(samples, count * sizeof(*samples));
    for (size_t i = 0; i < count; i++)
        samples[i] = unsorted[order[i]];
    profile->duration = (double)((uint64_t)samples[count - 1].time - samples->time) / 1e9;
    free(unsorted);
    free(order);
}
