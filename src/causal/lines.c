#include "causal/lines.h"

#include "common/emit.h"
#include "shim/base/thread.h"

#include <string.h>

/* For each of this process's modules, its number in the region; 0 until it has one. */
static uint16_t shared_numbers[RECORD_MAX_MODULES];

static bool is_same_build(const struct causal_module *shared, const struct module *module)
{
    const struct record_module *left = &shared->record, *right = &module->record;
    return CAUSAL_LOAD(shared->is_ready) && strcmp(shared->path, module->path) == 0 &&
           memcmp(left->build_id, right->build_id, sizeof left->build_id) == 0 &&
           left->file_size == right->file_size && left->file_time == right->file_time;
}

/* Two threads may both add a module, which only makes the tool look at it twice. */
static uint16_t share(const struct module *module)
{
    uint32_t count = CAUSAL_LOAD(region->module_count);
    for (uint32_t i = 0; i < count && i < CAUSAL_MAX_MODULES; i++)
        if (is_same_build(&region->modules[i], module))
            return (uint16_t)(i + 1);
    if (count >= CAUSAL_MAX_MODULES ||
        (count = CAUSAL_ADD(region->module_count, 1)) >= CAUSAL_MAX_MODULES)
        return 0;
    struct causal_module *shared = &region->modules[count];
    shared->record = module->record;
    emit_string(shared->path, sizeof shared->path, "%s", module->path);
    CAUSAL_STORE(shared->is_ready, true);
    return (uint16_t)(count + 1);
}

/* 0 for code that can have no line. */
static causal_address address_of(const struct unwind_frame *frame)
{
    uint32_t id = frame->rule.module;
    if (!id || frame->rule.is_hidden)
        return 0;
    const struct module *module = modules_at(id);
    uint16_t number = CAUSAL_LOAD(shared_numbers[id]);
    if (!number)
        CAUSAL_STORE(shared_numbers[id], number = share(module));
    causal_address in_module = frame->pc - 1 - module->record.bias;
    return number ? (causal_address)number << CAUSAL_MODULE_SHIFT | in_module : 0;
}

struct stack_part lines_interrupted(const struct unwind_stack *stack)
{
    unsigned count = stack->count;
    while (count && !stack->frames[--count].rule.is_signal)
        continue;
    return (struct stack_part){stack->frames, count};
}

bool lines_is_own_frame(const struct unwind_frame *frame)
{
    return frame->rule.module && modules_at(frame->rule.module)->is_shim;
}

/* A place in the ring. If the tool falls a whole ring behind, it loses samples. */
struct entry {
    struct causal_sample *sample;
    uint64_t sequence;
};

static struct entry open_entry(bool counts)
{
    uint64_t place = CAUSAL_ADD(region->sample_count, 1);
    struct causal_sample *sample = &region->samples[place % CAUSAL_RING_SIZE];
    CAUSAL_STORE(sample->sequence, 0);
    sample->thread = thread_id();
    sample->counts = counts;
    sample->unknown_count = 0;
    return (struct entry){sample, place + 1};
}

static void close_entry(struct entry entry, causal_line line)
{
    entry.sample->line = line;
    CAUSAL_STORE(entry.sample->sequence, entry.sequence);
}

void lines_count(causal_line line)
{
    close_entry(open_entry(true), line);
}

causal_line lines_find(struct stack_part part, bool counts)
{
    struct entry entry = counts ? open_entry(true) : (struct entry){0};
    causal_line line = CAUSAL_NO_LINE;
    unsigned unknown = 0;
    while (part.count && !line && unknown < CAUSAL_MAX_DEPTH) {
        causal_address address = address_of(&part.frames[--part.count]);
        if (!address)
            continue;
        const struct causal_block *block = causal_block_of(region, address);
        if (CAUSAL_LOAD(block->start) == causal_block_start(address)) {
            line = block->lines[address % CAUSAL_BLOCK_BYTES];
            continue;
        }
        if (!entry.sample)
            entry = open_entry(false);
        entry.sample->unknown[unknown++] = address;
        entry.sample->unknown_count = (uint8_t)unknown;
    }
    if (entry.sample)
        close_entry(entry, line);
    return unknown ? CAUSAL_NO_LINE : line;
}
