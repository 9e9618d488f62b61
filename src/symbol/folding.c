#include "symbol/folding.h"

#include "symbol/demangle.h"
#include "util/intern.h"
#include "util/text.h"
#include "util/text_list.h"

static bool suggests_alias(struct symbol symbol)
{
    return symbol.is_weak || *symbol.name == '_';
}

/* Whether a symbol is a function of its own rather than an alias. C++ and Rust hardly use aliases.
 * For C only DWARF can tell. Asking every unit is slow and libc is full of aliases, so where the
 * names suggest one, only the address's own unit is asked. */
static bool is_own_function(struct debug_info *info, uint64_t address,
                            const struct symbol_list *symbols, struct symbol symbol)
{
    if (demangle_mangled(symbol.name))
        return true;
    if (!info)
        return !suggests_alias(symbol);
    const char *name = demangle_any(symbol.name);
    for (size_t i = 0; i < symbols->count; i++)
        if (suggests_alias(symbols->items[i]) && !demangle_mangled(symbols->items[i].name))
            return debug_info_unit_defines(info, address, name);
    return debug_info_defines(info, name);
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void add_by_symbols(struct debug_info *info, uint64_t address,
                           const struct symbol_list *symbols, struct text_list *names)
{
    bool has_several = false;
    for (size_t i = 1; i < symbols->count; i++)
        has_several |= symbols->items[i].name != symbols->items->name;
    for (size_t i = 0; i < symbols->count; i++) {
        const char *name = demangle_any(symbols->items[i].name);
        /* Searching DWARF for a name is slow, and needless for the one that is known already. */
        bool is_alone =
            !has_several && (!names->count || (names->count == 1 && *names->items == name));
        if (!is_alone && is_own_function(info, address, symbols, symbols->items[i]))
            vector_push(names, intern_format("%s%s", name,
                                             demangle_parameters(symbols->items[i].name) ?: ""));
    }
}

/* DWARF puts an extern "C" function in its namespace, where the symbol has none. */
static const char *as_in_symbols(const char *function, const struct symbol_list *symbols)
{
    for (size_t i = 0; i < symbols->count; i++) {
        const char *name = demangle_any(symbols->items[i].name);
        if (text_ends_with(function, intern_format("::%s", name)))
            return name;
    }
    return function;
}

/* gold drops the symbol of a local function that it folded, but DWARF keeps its entry. An entry
 * without a mangled name cannot be compared with a mangled symbol, and is left out. */
static void add_by_dwarf(struct debug_info *info, uint64_t address,
                         const struct symbol_list *symbols, struct text_list *names)
{
    bool is_mangled = symbols->count && demangle_mangled(symbols->items->name);
    struct frame_list functions = {0};
    debug_info_functions(info, address, &functions);
    for (size_t i = 0; i < functions.count; i++) {
        const struct frame *frame = &functions.items[i];
        if (frame->symbol)
            vector_push(names, intern_format("%s%s", frame->function, frame->parameters ?: ""));
        else if (frame->function && !is_mangled)
            vector_push(names, as_in_symbols(frame->function, symbols));
    }
    vector_free(&functions);
}

const char *folding_list(struct symbol_table *table, struct debug_info *info, uint64_t address)
{
    enum { ENOUGH_TEXT = 60 }; /* One C++ name can fill several lines. */
    struct symbol_list symbols = {0};
    struct text_list names = {0};
    symbol_table_find_all(table, address, &symbols);
    if (info)
        add_by_dwarf(info, address, &symbols, &names);
    add_by_symbols(info, address, &symbols, &names);
    vector_sort(&names, by_text);
    const char *list = NULL;
    size_t count = 0, listed = 0;
    for (size_t i = 0; i < names.count; i++) {
        if (i && names.items[i] == names.items[i - 1])
            continue;
        count++;
        if (!list || strlen(list) < ENOUGH_TEXT) {
            list = list ? intern_format("%s, %s", list, names.items[i]) : names.items[i];
            listed++;
        }
    }
    vector_free(&names);
    vector_free(&symbols);
    if (count > listed)
        return intern_format("%s and %zu more", list, count - listed);
    return count > 1 ? list : NULL;
}
