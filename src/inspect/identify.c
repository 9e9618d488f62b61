#include "inspect/identify.h"

#include "symbol/demangle.h"
#include "types/containers.h"
#include "types/dwarf_types.h"
#include "util/intern.h"
#include "util/readable.h"
#include "util/text.h"

enum {
    NONE = 1,
    LONGEST_NAME = 2048,
    LARGEST_EXACT_SIZE = 1024,
    SHORTEST_TEXT = 4,
    LONG_TEXT = 64
};

typedef struct type *namer(struct identifier *identifier, uintptr_t key);

static struct type *remembered(struct identifier *identifier, struct map *known, uintptr_t key,
                               namer *name)
{
    uint64_t value = map_get(known, key);
    struct type *type;
    if (!value) {
        value = (uintptr_t)name(identifier, key) ?: NONE;
        *map_at(known, key) = value;
    }
    memcpy(&type, &value, sizeof(value));
    return value == NONE ? NULL : type;
}

/* Before a table's functions are the distance to the whole object and its type_info, whose second
 * word is the mangled name. A program without RTTI may still have the table's symbol. */
static const char *class_name(struct heap_view *view, uintptr_t table)
{
    struct program_module *module = program_module_at(view->program, table);
    const uintptr_t info = peek_word(view->peek, table - 8);
    char mangled[LONGEST_NAME];
    if (!module || peek_word(view->peek, table - 16) != 0)
        return NULL;
    const char *name = binary_variable(&module->binary, table - module->loaded->record.bias, false,
                                       &(uint64_t){0});
    if (name && text_starts_with(name, "vtable for "))
        return name + strlen("vtable for ");
    if (!program_module_at(view->program, info) ||
        !program_module_at(view->program, peek_word(view->peek, info)) ||
        !peek_name(view->peek, peek_word(view->peek, info + 8), mangled, sizeof(mangled)) ||
        !strchr("123456789NSZ*", *mangled))
        return NULL;
    name = demangle_mangled(intern_format("_ZTV%s", mangled + (*mangled == '*')));
    return name && text_starts_with(name, "vtable for ") ? name + strlen("vtable for ") : NULL;
}

static struct type *class_called(struct types *types, const char *name)
{
    struct type *type = dwarf_types_lay_out(types, dwarf_types_find(types, name)
                                                       ?: containers_declared(types, name));
    if (!type->size && !text_starts_with(name, "std::"))
        type->class_step = intern_format("->(%s)", name);
    return type;
}

static struct type *name_class(struct identifier *identifier, uintptr_t table)
{
    static const char SHARED[] = "std::_Sp_counted_ptr_inplace<",
                      EMPLACED[] = "std::__shared_ptr_emplace<",
                      HIDDEN[] = "(anonymous namespace)::";
    struct types *types = &identifier->view->program->types;
    const char *name = class_name(identifier->view, table);
    if (!name)
        return NULL;
    for (const char *hidden; (hidden = strstr(name, HIDDEN));)
        name = intern_format("%.*s%s", (int)(hidden - name), name, hidden + strlen(HIDDEN));
    name = type_tidy_name(name);
    const bool is_libcxx = text_starts_with(name, EMPLACED);
    if (!is_libcxx && !text_starts_with(name, SHARED))
        return class_called(types, name);
    name += strlen(is_libcxx ? EMPLACED : SHARED);
    name += text_starts_with(name, "const ") ? strlen("const ") : 0;
    struct cursor object = cursor_of(name);
    cursor_drop_suffix(&object, ">");
    cursor_drop_suffix(&object, " const");
    return containers_shared_block(
        types, class_called(types, intern_bytes(name, cursor_size(object))),
        is_libcxx ? CONTAINERS_LIBCXX_SHARED_HEADER : CONTAINERS_SHARED_HEADER);
}

struct type *identify_class(struct identifier *identifier, struct span block)
{
    struct heap_view *view = identifier->view;
    const uintptr_t table = peek_word(view->peek, block.start);
    if (table % 8 || !program_module_at(view->program, table))
        return NULL;
    struct type *type = remembered(identifier, &identifier->classes, table, name_class);
    return type && type->size <= span_size(block) ? type : NULL;
}

/* A class of unknown size is taken to be as large as the least distance between two objects. */
static void count_object(struct identifier *identifier, uint32_t root, struct span rest)
{
    struct path_tree *paths = &identifier->view->paths;
    const struct type *type = identify_class(identifier, rest);
    if (!type)
        return;
    const uint32_t index = path_tree_child(paths, root, NULL, type, true);
    struct path_node *node = &paths->nodes.items[index];
    const uint64_t distance = rest.start - node->example;
    const uint64_t size = type->size
                              ?: !node->blocks ? sizeof(uintptr_t)
                             : node->blocks == 1 || distance < node->bytes / node->blocks
                                 ? distance
                                 : node->bytes / node->blocks;
    node->objects = ++node->blocks;
    node->bytes =
        node->blocks * (type->size || size <= LARGEST_EXACT_SIZE ? size : LARGEST_EXACT_SIZE);
    node->example = rest.start;
}

void identify_count_classes(struct identifier *identifier, uint32_t root)
{
    struct scan *scan = identifier->view->scan;
    for (size_t i = 0; i < scan->roots.areas.count; i++) {
        struct window_piece piece;
        const struct root_area *area = &scan->roots.areas.items[i];
        for (struct span rest = area->span, part;
             area->kind == SCAN_MAPPING && span_set_next_inside(&scan->outside_heap, &rest, &part);)
            while (window_next(&scan->window, &part, &piece))
                for (size_t at = 0; at < piece.count; at++)
                    if (piece.words[at] &&
                        program_module_at(identifier->view->program, piece.words[at]))
                        count_object(identifier, root,
                                     (struct span){piece.address + 8 * at, area->span.end});
    }
}

enum { PYTHON_TYPE = 8, PYTHON_TYPE_NAME = 24, PYTHON_TYPE_FLAGS = 168, PYTHON_HAS_GC = 1 << 14 };

/* A type's type leads in a few steps to `type`, which is also the type of `int`. */
static struct type *name_python_type(struct identifier *identifier, uintptr_t address)
{
    enum { MOST_METACLASSES = 4 };
    struct heap_view *view = identifier->view;
    const uintptr_t base = peek_word(view->peek, view->program->python.integer_type + PYTHON_TYPE);
    uintptr_t meta = peek_word(view->peek, address + PYTHON_TYPE);
    char name[LONGEST_NAME];
    for (int i = 0; i < MOST_METACLASSES && meta != base; i++)
        meta = peek_word(view->peek, meta + PYTHON_TYPE);
    enum { IS_METACLASS_BIT = 31 };
    const uintptr_t flags =
        peek_word(view->peek, peek_word(view->peek, address + PYTHON_TYPE) + PYTHON_TYPE_FLAGS);
    if (!base || meta != base || !(flags >> IS_METACLASS_BIT & 1) ||
        !peek_name(view->peek, peek_word(view->peek, address + PYTHON_TYPE_NAME), name,
                   sizeof(name)))
        return NULL;
    return type_named(&view->program->types, name, 0, 0);
}

struct type *identify_python(struct identifier *identifier, struct span block, uintptr_t *object)
{
    enum { LINKS = 16, LONGEST_PREFIX = 32 };
    struct heap_view *view = identifier->view;
    for (*object = block.start;
         view->program->python.integer_type && *object <= block.start + LONGEST_PREFIX &&
         *object + 16 <= block.end;
         *object += LINKS) {
        const uintptr_t address = peek_word(view->peek, *object + PYTHON_TYPE);
        /* Within a container, the word before an item is another item, and no count. */
        const uintptr_t references = peek_word(view->peek, *object);
        if (address % 8 || address < PEEK_PAGE || span_holds(view->bounds, references) ||
            program_module_at(view->program, references) ||
            !target_mapping_at(view->scan->target, address) ||
            (*object > block.start) !=
                !!(peek_word(view->peek, address + PYTHON_TYPE_FLAGS) & PYTHON_HAS_GC))
            continue;
        struct type *type =
            remembered(identifier, &identifier->python_types, address, name_python_type);
        if (type)
            return type;
    }
    return NULL;
}

bool identify_is_text(struct heap_view *view, struct span block, uintptr_t address)
{
    uintptr_t at = address;
    uint8_t byte = 0;
    for (; at < block.end && at - address < LONG_TEXT; at++) {
        byte = *peek_at(view->peek, at);
        if ((byte < ' ' || byte > '~') && byte != '\n' && byte != '\t' && byte != '\r')
            break;
    }
    const bool is_ended = at < block.end && !byte && at - address >= SHORTEST_TEXT;
    const bool is_long = at - address == LONG_TEXT;
    while (is_ended && at + 1 < block.end && at - address < PEEK_PAGE &&
           !*peek_at(view->peek, at + 1))
        at++;
    /* The low bytes of a pointer can pass for a few letters. */
    return is_long || (is_ended && heap_view_fits(view, at + 1 - block.start, span_size(block)) &&
                       !target_mapping_at(view->scan->target, peek_word(view->peek, address)));
}

enum shape { SHAPE_NONE, SHAPE_TEXT, SHAPE_TREE, SHAPE_LIST, SHAPE_POINTERS, SHAPE_BITS = 3 };

static bool is_pointer_array(struct heap_view *view, struct span block)
{
    enum { FEWEST = 32 };
    size_t pointers = 0;
    struct span other;
    for (size_t i = 0; i < FEWEST && span_size(block) >= 8 * FEWEST; i++) {
        const uintptr_t word = peek_word(view->peek, block.start + 8 * i);
        if (word && !heap_view_find(view, word, &other))
            return false;
        pointers += word != 0;
    }
    return pointers > FEWEST / 4;
}

/* A tree's node is a colour, its parent and two children; a list's is its two neighbours. */
static enum shape shape_of(struct heap_view *view, struct span block, uintptr_t address)
{
    struct peek *peek = view->peek;
    const uintptr_t first = peek_word(peek, block.start), second = peek_word(peek, block.start + 8);
    if (identify_is_text(view, block, address))
        return SHAPE_TEXT;
    if (span_size(block) > 32 && (uint32_t)first <= 1 && span_holds(view->bounds, second) &&
        (peek_word(peek, second + 16) == block.start ||
         peek_word(peek, second + 24) == block.start))
        return SHAPE_TREE;
    if (span_size(block) > 16 && first != block.start && span_holds(view->bounds, first) &&
        peek_word(peek, first + 8) == block.start && peek_word(peek, second) == block.start)
        return SHAPE_LIST;
    return is_pointer_array(view, block) ? SHAPE_POINTERS : SHAPE_NONE;
}

static struct type *name_shape(struct identifier *identifier, uintptr_t key)
{
    const enum shape shape = key & ((1 << SHAPE_BITS) - 1);
    const unsigned long size = key >> SHAPE_BITS;
    const char *noun = shape == SHAPE_TREE   ? "tree node"
                       : shape == SHAPE_LIST ? "list node"
                                             : "block";
    return type_named(
        &identifier->view->program->types,
        shape == SHAPE_TEXT       ? "char[]"
        : shape == SHAPE_POINTERS ? "void*[]"
        : size <= LARGEST_EXACT_SIZE
            ? intern_format("%lu-byte %s", size, noun)
            : intern_format("%s of up to %s", noun, readable_bytes((double)size).text),
        0, 0);
}

struct type *identify_shape(struct identifier *identifier, struct span block, uintptr_t address,
                            bool *is_guess)
{
    const enum shape shape = shape_of(identifier->view, block, address);
    uint64_t size = span_size(block);
    if (size > LARGEST_EXACT_SIZE)
        size = 2UL << (63 - __builtin_clzl(size - 1));
    *is_guess = shape != SHAPE_NONE;
    return remembered(identifier, &identifier->shapes, size << SHAPE_BITS | shape, name_shape);
}

bool identify_is_nameless(const struct type *type)
{
    return text_ends_with(type->name, "-byte block") || text_starts_with(type->name, "block of ");
}

void identify_free(struct identifier *identifier)
{
    map_free(&identifier->classes);
    map_free(&identifier->python_types);
    map_free(&identifier->shapes);
}
