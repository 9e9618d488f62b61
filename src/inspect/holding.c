#include "inspect/holding.h"

#include "inspect/python_globals.h"
#include "scan/mark.h"
#include "types/dwarf_types.h"
#include "types/locals.h"
#include "util/intern.h"

enum { MOST_FRAMES = 512, LARGEST_RECORD = 4096 };

struct holding {
    struct walk *walk;
    struct heap_view *view;
    struct program *program;
    VECTOR(struct named_frame {
        struct span span;
        const char *function;
    })
    frames;
};

static uint32_t root(struct holding *holding, const char *name, const char *place)
{
    return path_tree_root(&holding->view->paths, intern(name), intern_optional(place), PATH_HELD);
}

static const char *place_of_global(const struct target_module *module)
{
    return module->record.is_main ? "a global"
                                  : intern_format("a global of %s", target_module_name(module));
}

static void add_variable(struct holding *holding, const struct variable *variable,
                         uintptr_t address, const char *place)
{
    struct span rest = {address, address + variable->type->size}, part;
    /* An allocator's own variables point to blocks without holding them. */
    if (dwarf_types_lay_out(&holding->program->types, variable->type)->slots.count &&
        span_set_next_inside(&holding->view->scan->outside_heap, &rest, &part) &&
        span_size(part) == variable->type->size)
        walk_add_object(holding->walk, address, variable->type,
                        root(holding, variable->name, place));
}

static void add_variables(struct holding *holding, const struct program_module *module)
{
    const glibc_threads *threads = &holding->view->scan->roots.threads;
    for (size_t i = 0; i < module->variables.count; i++) {
        const struct variable *variable = &module->variables.items[i];
        if (!variable->is_thread_local)
            add_variable(holding, variable, variable->address + module->loaded->record.bias,
                         place_of_global(module->loaded));
        for (size_t at = 0;
             variable->is_thread_local && module->loaded->record.is_main && at < threads->count;
             at++)
            if (threads->items[at].state == GLIBC_THREAD_LIVING)
                add_variable(holding, variable,
                             threads->items[at].descriptor.start +
                                 holding->program->threads.programs.start + variable->address,
                             "a thread-local");
    }
}

static const char *function_at(struct program_module *module, uintptr_t pc)
{
    struct frame_list frames = {0};
    binary_frames(&module->binary, pc - module->loaded->record.bias, &frames);
    const char *name = frames.count ? frames.items[frames.count - 1].function : NULL;
    vector_free(&frames);
    return name;
}

static void add_frame(struct holding *holding, const struct locals_frame *frame)
{
    struct program_module *module = program_module_at(holding->program, frame->pc);
    const uintptr_t bias = module->loaded->record.bias;
    const char *function = function_at(module, frame->pc);
    struct local_list locals = {0};
    Dwarf_Die unit;
    if (!function)
        return;
    vector_push(&holding->frames, {{frame->registers[TARGET_SP], frame->end}, function});
    if (module->has_types && debug_info_unit(module->binary.debug_info, frame->pc - bias, &unit))
        locals_list(&holding->program->types, holding->view->peek, &unit, bias, frame, &locals);
    for (const struct local *local = locals.items; local < locals.items + locals.count; local++) {
        const uint32_t node = root(holding, local->name, intern_format("a local of %s", function));
        holding->view->paths.nodes.items[node].is_local = true;
        if (local->address && local->address < frame->end + LARGEST_RECORD &&
            local->type->size <= frame->end + LARGEST_RECORD - local->address)
            walk_add_object(holding->walk, local->address, local->type, node);
        else if (!local->address)
            walk_add_pointer(holding->walk, local->value, local->type->slots.items, node);
        walk_drain(holding->walk, WALK_OWNED);
    }
    vector_free(&locals);
    walk_drain(holding->walk, WALK_TYPED);
}

/* An outer frame's variable is likelier to own what an inner one only works on. */
static void add_stack(struct holding *holding, const struct target_thread *thread)
{
    struct locals_frame *frames = memory_zeroed(MOST_FRAMES + 1, sizeof(*frames));
    memcpy(frames->registers, thread->captured.registers, sizeof(frames->registers));
    frames->pc = frames->registers[TARGET_PC];
    for (int i = 0; i < TARGET_REGISTERS; i++)
        frames->known |= (uint32_t)(frames->registers[i] != 0) << i;
    size_t count = 0;
    for (bool goes_on = true; goes_on && count < MOST_FRAMES; count++) {
        struct program_module *module = program_module_at(holding->program, frames[count].pc);
        if (!module)
            break;
        goes_on = locals_unwind(holding->view->peek, program_unwinding(module),
                                module->loaded->record.bias, &frames[count], &frames[count + 1]);
    }
    while (count--)
        add_frame(holding, &frames[count]);
    free(frames);
}

/* The variable's symbol, with the offset in it unless it is a large array. */
static uint32_t root_in_module(struct holding *holding, const struct root_area *area,
                               uintptr_t address)
{
    struct program_module *module = &holding->program->modules[area->module - 1];
    const bool is_local = area->kind == SCAN_THREAD_LOCAL;
    const uint64_t offset = address - (is_local ? area->origin : module->loaded->record.bias);
    uint64_t size;
    const char *name = binary_variable(&module->binary, offset, is_local, &size);
    const struct range *range =
        ranges_find(&module->binary.variables[is_local].ranges, offset, NULL);
    if (!name || !range)
        name = intern_format("%s+%#lx", target_module_name(module->loaded), (unsigned long)offset);
    else if (offset > range->start && size <= LARGEST_RECORD)
        name = intern_format("%s+%lu", name, (unsigned long)(offset - range->start));
    return root(holding, name, is_local ? "a thread-local" : place_of_global(module->loaded));
}

static uint32_t root_at(struct holding *holding, const struct root_area *area, uintptr_t address)
{
    if (area->module)
        return root_in_module(holding, area, address);
    const size_t index = SPANS_FIRST_ABOVE(&holding->frames, address);
    if (index < holding->frames.count && span_holds(holding->frames.items[index].span, address))
        return root(holding,
                    intern_format("(the stack of %s)", holding->frames.items[index].function),
                    NULL);
    return root(holding,
                area->kind == SCAN_STACK ? "(a thread's stack)"
                : *area->name            ? intern_format("(the mapping %s)", area->name)
                                         : "(mapped memory)",
                NULL);
}

static void add_area(struct holding *holding, const struct root_area *area)
{
    struct scan *scan = holding->view->scan;
    struct window_piece piece;
    struct span block;
    for (struct span rest = area->span, part;
         span_set_next_inside(&scan->outside_heap, &rest, &part);)
        while (window_next(&scan->window, &part, &piece))
            for (size_t i = 0; i < piece.count; i++) {
                const uint32_t id = heap_view_find(holding->view, piece.words[i], &block);
                if (id && !bits_has(holding->walk->is_done, id) &&
                    !mark_is_chunk_pointer(scan, area, block, piece.words[i]))
                    walk_add_word(holding->walk, piece.words[i],
                                  root_at(holding, area, piece.address + 8 * i));
            }
}

static void add_untyped_roots(struct holding *holding)
{
    const struct scan *scan = holding->view->scan;
    for (int rank = 0; rank < MARK_RANKS; rank++) {
        for (size_t i = 0; i < scan->roots.areas.count; i++)
            if ((int)mark_rank_of(scan, &scan->roots.areas.items[i]) == rank)
                add_area(holding, &scan->roots.areas.items[i]);
        for (size_t i = 0; rank == MARK_STACKS && i < scan->target->threads.count; i++) {
            const struct captured_thread *thread = &scan->target->threads.items[i].captured;
            const uint32_t node = root(holding, "(a thread's registers)", NULL);
            walk_add_word(holding->walk, thread->sp, node);
            for (size_t number = 0; number < GUIDE_REGISTERS; number++)
                walk_add_word(holding->walk, thread->registers[number], node);
        }
        walk_drain(holding->walk, WALK_UNTYPED);
    }
}

void holding_walk(struct walk *walk)
{
    struct holding holding = {walk, walk->view, .program = walk->view->program};
    const struct target *target = walk->view->scan->target;
    const struct program *program = holding.program;
    python_globals_walk(walk);
    for (int is_main = 1; is_main >= 0; is_main--) {
        for (size_t i = 0; i < program->loaded.count; i++)
            if (program->loaded.items[i].record.is_main == is_main)
                add_variables(&holding, &program->modules[i]);
        walk_drain(walk, WALK_OWNED);
    }
    walk_drain(walk, WALK_TYPED);
    /* The first thread has the lowest id, unless ids have wrapped, and tends to own the most. */
    size_t first = 0;
    for (size_t i = 0; i < target->threads.count; i++)
        if (target->threads.items[i].captured.id < target->threads.items[first].captured.id)
            first = i;
    for (size_t i = 0; i < target->threads.count; i++)
        add_stack(&holding, &target->threads.items[(first + i) % target->threads.count]);
    SPANS_SORT(&holding.frames);
    walk_drain(walk, WALK_UNTYPED);
    add_untyped_roots(&holding);
    walk_drain(walk, WALK_LINKED);
    vector_free(&holding.frames);
}
