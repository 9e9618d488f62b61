#include "inspect/python_globals.h"

#include "util/intern.h"

enum { MODULE_DICTIONARY = 16, DICTIONARY_KEYS = 32, MOST_VARIABLES = 1 << 16, LONGEST_NAME = 256 };

/* Each entry of a dictionary ends with its key and its value. */
struct entries {
    uintptr_t first_key;
    uint64_t count, size;
};

static struct entries entries_of(const struct heap_view *view, uintptr_t module)
{
    enum { FIRST_WITH_KINDS = 11 };
    struct peek *peek = view->peek;
    const uintptr_t keys =
        peek_word(peek, peek_word(peek, module + MODULE_DICTIONARY) + DICTIONARY_KEYS);
    const uint64_t sizes = peek_word(peek, keys + 8);
    struct entries entries;
    if (view->program->python.minor < FIRST_WITH_KINDS) {
        const uint64_t index_size = sizes <= INT8_MAX + 1 ? 1 : sizes <= INT16_MAX + 1 ? 2 : 4;
        entries =
            (struct entries){keys + 40 + sizes * index_size + 8, peek_word(peek, keys + 32), 24};
    } else {
        /* Its bytes are two logarithms, of the slots and the indexes' size, and then the kind. */
        const bool has_hashes = !(uint8_t)(sizes >> 16);
        entries = (struct entries){keys + 32 + (1UL << (sizes >> 8 & 31)) + (has_hashes ? 8 : 0),
                                   peek_word(peek, keys + 24), has_hashes ? 24 : 16};
    }
    entries.count = entries.count <= MOST_VARIABLES ? entries.count : 0;
    return entries;
}

static bool read_string(const struct heap_view *view, uintptr_t object, char name[LONGEST_NAME])
{
    enum { FIRST_WITH_SHORT_HEADER = 12, LENGTH = 16 };
    const size_t header = view->program->python.minor < FIRST_WITH_SHORT_HEADER ? 48 : 40;
    return object && peek_name(view->peek, object + header, name, LONGEST_NAME) &&
           strlen(name) == peek_word(view->peek, object + LENGTH);
}

static void add_module(struct walk *walk, uintptr_t module, bool wants_main)
{
    struct heap_view *view = walk->view;
    const struct entries entries = entries_of(view, module);
    const uintptr_t module_type = peek_word(view->peek, module + 8);
    char prefix[LONGEST_NAME], name[LONGEST_NAME];
    /* A module's first variable is its name. */
    if (!entries.count ||
        !read_string(view, peek_word(view->peek, entries.first_key + 8), prefix) ||
        (strcmp(prefix, "__main__") == 0) != wants_main)
        return;
    for (uint64_t i = 0; i < entries.count; i++) {
        const uintptr_t entry = entries.first_key + i * entries.size;
        const uintptr_t value = peek_word(view->peek, entry + 8);
        if (read_string(view, peek_word(view->peek, entry), name) && strncmp(name, "__", 2) != 0 &&
            peek_word(view->peek, value + 8) != module_type)
            walk_add_word(walk, value,
                          path_tree_holder(&view->paths, SCAN_GLOBAL,
                                           intern_format("%s.%s", prefix, name),
                                           "a Python global"));
    }
}

void python_globals_walk(struct walk *walk)
{
    enum { LARGEST_MODULE = 128 };
    VECTOR(uintptr_t) modules = {0};
    const char *module_name = intern("module");
    for (struct block_cursor cursor = {0}; walk->view->program->python.integer_type &&
                                           block_index_next(&walk->view->scan->blocks, &cursor);) {
        uintptr_t object;
        const struct type *type = span_size(cursor.span) <= LARGEST_MODULE
                                      ? identify_python(&walk->identifier, cursor.span, &object)
                                      : NULL;
        if (type && type->name == module_name)
            vector_push(&modules, object);
    }
    for (int wants_main = 1; wants_main >= 0; wants_main--)
        for (size_t i = 0; i < modules.count; i++)
            add_module(walk, modules.items[i], wants_main);
    walk_drain(walk, WALK_UNTYPED);
    vector_free(&modules);
}
