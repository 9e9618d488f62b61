#include "experiment/line_table.h"

#include "util/intern.h"
#include "util/text.h"

/* The region's hash table is kept a quarter empty, so that searches are short and always end. */
enum { MOST_BLOCKS = (1 << CAUSAL_BLOCK_BITS) / 4 * 3 };

/* LLVM gives line 0 to an instruction that it has merged or moved, and one of those can hold most
 * of a loop's samples. It takes the line before it, if that is within this many bytes. */
enum { LOOK_BEHIND = 64 };

/* Describes the module as if it were loaded at its ELF addresses. */
static bool find_module(struct line_table *table, uint64_t number, struct module *module)
{
    if (!number || number > CAUSAL_MAX_MODULES)
        return false;
    const struct causal_module *shared = &table->region->modules[number - 1];
    struct record_module record = shared->record;
    if (!CAUSAL_LOAD(shared->is_ready) || record.build_id_size > sizeof(record.build_id))
        return false;
    *module = (struct module){
        .path = intern_bytes(shared->path, sizeof(shared->path)),
        .build_id = intern_optional(text_hex(record.build_id, record.build_id_size)),
        .start = record.text_start - record.bias,
        .end = record.text_end - record.bias,
        .offset = record.text_offset,
        .size = (int64_t)record.file_size,
        .mtime = (int64_t)record.file_time,
        .has_bias = true,
        .main = record.is_main,
    };
    if (module->main)
        table->program = module->path;
    return true;
}

static causal_line number_line(struct line_table *table, const struct frame *frame)
{
    struct coz_line line = {frame->file, frame->line};
    uint32_t index = coz_line_number(&table->numbers, line);
    /* The library keeps the last number for itself. */
    if (index + 1 >= CAUSAL_MAX_LINES)
        return CAUSAL_NO_LINE;
    if (index == table->lines.count)
        vector_push(&table->lines, {.line = line});
    return (causal_line)(index + 1);
}

static causal_line line_at(struct line_table *table, const struct location *location)
{
    for (uint32_t i = 0; i < location->frame_count; i++) {
        table->has_met_source |= location->frames[i].line != 0;
        if (scope_holds(table->scope, &location->frames[i], table->program))
            return number_line(table, &location->frames[i]);
    }
    return CAUSAL_NO_LINE;
}

static bool has_lines(const struct location *location)
{
    for (uint32_t i = 0; i < location->frame_count; i++)
        if (!location->frames[i].line)
            return false;
    return true;
}

static const char *function_of(const struct location *location)
{
    return location->frame_count ? location->frames[location->frame_count - 1].function : NULL;
}

/* A whole block at once, so that a hot loop is known after a few samples. */
static void look_up(struct line_table *table, struct causal_block *block)
{
    struct module module;
    if (!find_module(table, block->start >> CAUSAL_MODULE_SHIFT, &module) ||
        !scope_may_hold_module(table->scope, module.path, table->program))
        return;
    struct profile profile = {0};
    profile_add_type(&profile, "samples", "count");
    uint32_t index = profile_add_module(&profile, &module);
    uint32_t locations[LOOK_BEHIND + CAUSAL_BLOCK_BYTES];
    uint64_t start = block->start & (((uint64_t)1 << CAUSAL_MODULE_SHIFT) - 1);
    for (size_t i = 0; i < COUNT_OF(locations); i++)
        locations[i] = profile_add_location(&profile, index, start - LOOK_BEHIND + i, NULL, 0);
    profile_add_sample(&profile, locations, COUNT_OF(locations));
    symbolizer_apply(table->symbolizer, &profile);
    const struct location *standing = &profile.locations.items[locations[0]];
    for (size_t i = 0; i < COUNT_OF(locations); i++) {
        const struct location *location = &profile.locations.items[locations[i]];
        if (has_lines(location) || function_of(location) != function_of(standing))
            standing = location;
        if (i >= LOOK_BEHIND)
            block->lines[i - LOOK_BEHIND] = line_at(table, standing);
    }
    profile_free(&profile);
}

static causal_line line_of(struct line_table *table, causal_address address)
{
    struct causal_block *slot = causal_block_of(table->region, address), block = *slot;
    if (!block.start) {
        block = (struct causal_block){.start = causal_block_start(address)};
        look_up(table, &block);
        if (table->block_count++ < MOST_BLOCKS) {
            memcpy(slot->lines, block.lines, sizeof(block.lines));
            CAUSAL_STORE(slot->start, block.start);
        }
    }
    return block.lines[address % CAUSAL_BLOCK_BYTES];
}

causal_line line_table_charge(struct line_table *table, const struct causal_sample *sample)
{
    causal_line line = CAUSAL_NO_LINE;
    for (unsigned i = 0; i < sample->unknown_count && i < CAUSAL_MAX_DEPTH && !line; i++)
        line = line_of(table, sample->unknown[i]);
    line = line ?: sample->line;
    return line <= table->lines.count ? line : CAUSAL_NO_LINE;
}

void line_table_free(struct line_table *table)
{
    vector_free(&table->lines);
    keyset_free(&table->numbers);
}
