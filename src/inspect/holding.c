#include "inspect/holding.h"

#include "inspect/python_globals.h"
#include "inspect/stacks.h"
#include "scan/mark.h"
#include "symbol/demangle.h"
#include "types/dwarf_types.h"
#include "util/intern.h"

enum { LARGEST_RECORD = 4096 };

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

static uint32_t root(struct holding *holding, enum scan_root kind, const char *name,
                     const char *place)
{
    return path_tree_holder(&holding->view->paths, kind, name, place);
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
                        root(holding, variable->is_thread_local ? SCAN_THREAD_LOCAL : SCAN_GLOBAL,
                             variable->name, place));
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

static void add_frame(struct holding *holding, const struct locals_frame *frame)
{
    struct program_module *module = program_module_at(holding->program, frame->pc);
    const uintptr_t bias = module->loaded->record.bias;
    const char *symbol = symbol_table_find(&module->binary.symbols, frame->pc - bias);
    struct local_list locals = {0};
    Dwarf_Die unit;
    if (!symbol)
        return;
    const char *function = demangle_any(symbol);
    vector_push(&holding->frames, {{frame->registers[TARGET_SP], frame->end}, function});
    if (module->has_types && debug_info_unit(module->binary.debug_info, frame->pc - bias, &unit))
        locals_list(&holding->program->types, holding->view->peek, &unit, bias, frame, &locals);
    for (const struct local *local = locals.items; local < locals.items + locals.count; local++) {
        const uint32_t node =
            root(holding, SCAN_STACK, local->name, intern_format("a local of %s", function));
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

/* The variable's symbol, with the offset in it unless it is a large array. */
static uint32_t root_in_module(struct holding *holding, const struct root_area *area,
                               uintptr_t address)
{
    struct program_module *module = &holding->program->modules[area->module - 1];
    const bool is_local = area->kind == SCAN_THREAD_LOCAL;
    const uint64_t offset = address - (is_local ? area->origin : module->loaded->record.bias);
    uint64_t size;
    const char *name = binary_variable(&module->binary, offset, is_local, &size);
    const struct range *range = symbol_table_range(&module->binary.variables[is_local], offset);
    const char *variable =
        name && range
            ? name
            : intern_format("%s+%#lx", target_module_name(module->loaded), (unsigned long)offset);
    const bool shows_offset = name && range && offset > range->start && size <= LARGEST_RECORD;
    const uint32_t node =
        root(holding, area->kind,
             shows_offset ? intern_format("%s+%lu", name, (unsigned long)(offset - range->start))
                          : variable,
             is_local ? "a thread-local" : place_of_global(module->loaded));
    holding->view->paths.nodes.items[node].variable = variable;
    return node;
}

static uint32_t root_at(struct holding *holding, const struct root_area *area, uintptr_t address)
{
    if (area->module)
        return root_in_module(holding, area, address);
    const __auto_type frame = SPANS_FIND(&holding->frames, address);
    if (frame)
        return root(holding, SCAN_STACK, intern_format("(the stack of %s)", frame->function), NULL);
    return root(holding, area->kind,
                area->kind == SCAN_STACK          ? "(a thread's stack)"
                : area->kind == SCAN_THREAD_LOCAL ? "(a library's thread-local)"
                : area->kind == SCAN_GLOBAL       ? "(the environment)"
                : *area->name                     ? intern_format("(the mapping %s)", area->name)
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
                /* The window shows the present, which may be newer than the list of blocks. */
                const uintptr_t word = scan->target->view
                                           ? peek_word(holding->view->peek, piece.address + 8 * i)
                                           : piece.words[i];
                const uint32_t id = heap_view_find(holding->view, word, &block);
                if (id && !bits_has(holding->walk->is_done, id) &&
                    !mark_is_chunk_pointer(scan, area, block, word))
                    walk_add_word(holding->walk, word,
                                  root_at(holding, area, piece.address + 8 * i));
            }
}

static void add_untyped_roots(struct holding *holding)
{
    const struct scan *scan = holding->view->scan;
    /* A collector's heap is a better answer than a remote variable; a stack changes too often. */
    static const enum mark_rank ORDER[MARK_RANKS] = {
        MARK_PROGRAMS_GLOBALS, MARK_OTHER_GLOBALS, MARK_PROGRAMS_THREAD_LOCALS,
        MARK_MAPPINGS,         MARK_STACKS,        MARK_OTHER_THREAD_LOCALS};
    for (int step = 0; step < MARK_RANKS; step++) {
        const enum mark_rank rank = ORDER[step];
        for (size_t i = 0; i < scan->roots.areas.count; i++)
            if (mark_rank_of(scan, &scan->roots.areas.items[i]) == rank)
                add_area(holding, &scan->roots.areas.items[i]);
        for (size_t i = 0; rank == MARK_STACKS && i < scan->target->threads.count; i++) {
            const struct captured_thread *thread = &scan->target->threads.items[i].captured;
            const uint32_t node = root(holding, SCAN_STACK, "(a thread's registers)", NULL);
            walk_add_word(holding->walk, thread->sp, node);
            for (size_t number = 0; number < GUIDE_REGISTERS; number++)
                walk_add_word(holding->walk, thread->registers[number], node);
        }
        walk_drain(holding->walk, rank < MARK_STACKS ? WALK_UNTYPED : WALK_REMOTE);
    }
}

void holding_walk(struct walk *walk)
{
    struct holding holding = {walk, walk->view, .program = walk->view->program};
    const struct program *program = holding.program;
    python_globals_walk(walk);
    for (int is_main = 1; is_main >= 0; is_main--) {
        for (size_t i = 0; i < program->loaded.count; i++)
            if (program->loaded.items[i].record.is_main == is_main)
                add_variables(&holding, &program->modules[i]);
        walk_drain(walk, WALK_OWNED);
    }
    walk_drain(walk, WALK_TYPED);
    /* An outer frame's variable is likelier to own what an inner one only works on. */
    struct stack_frames frames = {0};
    stacks_unwind(walk->view, &frames);
    for (size_t i = 0; i < frames.count; i++)
        add_frame(&holding, &frames.items[i]);
    vector_free(&frames);
    SPANS_SORT(&holding.frames);
    walk_drain(walk, WALK_UNTYPED);
    add_untyped_roots(&holding);
    walk_drain(walk, WALK_LINKED);
    vector_free(&holding.frames);
}
