#include "symbol/dwarf/debug_name.h"

#include <dwarf.h>

#include "symbol/demangle.h"
#include "symbol/dwarf/die.h"
#include "util/intern.h"
#include "util/text.h"

/* A bound for damaged files. */
enum { MOST_SCOPES = 64 };

/* Moves to the child that is `target` or holds it. Entries know no parent, but lie in order. */
static bool step_towards(Dwarf_Die *scope, const Dwarf_Die *target)
{
    Dwarf_Die child, next;
    if (dwarf_child(scope, &child) != 0)
        return false;
    while (dwarf_siblingof(&child, &next) == 0 && (char *)next.addr <= (char *)target->addr)
        child = next;
    *scope = child;
    return true;
}

/* gcc gives a lambda's class no name, and marks its operator() as the compiler's work. */
static bool is_lambda(Dwarf_Die *type)
{
    FOR_EACH_CHILD (member, type)
        if (dwarf_hasattr(&member, DW_AT_artificial) &&
            text_starts_with(die_text(&member, DW_AT_name) ?: "", "operator()"))
            return true;
    return false;
}

static const char *scope_name(Dwarf_Die *scope)
{
    switch (dwarf_tag(scope)) {
    case DW_TAG_namespace:
        return die_text(scope, DW_AT_name) ?: "(anonymous namespace)";
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
        return die_text(scope, DW_AT_name) ?: is_lambda(scope) ? "{lambda}" : "{unnamed type}";
    case DW_TAG_subprogram:
    case DW_TAG_module:
        return die_text(scope, DW_AT_name);
    default:
        return NULL;
    }
}

static bool has_scopes(Dwarf_Die *unit)
{
    int language = dwarf_srclang(unit);
    return language != DW_LANG_C && language != DW_LANG_C89 && language != DW_LANG_C99 &&
           language != DW_LANG_C11 && language != DW_LANG_Go && language != DW_LANG_Mips_Assembler;
}

/* gcc gives no mangled name to what is local to a file, such as std::vector<Local>::push_back. */
static const char *qualify(Dwarf_Die *declaration, const char *name)
{
    Dwarf_Die scope;
    if (!dwarf_diecu(declaration, &scope, NULL, NULL) || !has_scopes(&scope))
        return intern(name);
    const char *prefix = "";
    for (int i = 0; i < MOST_SCOPES && step_towards(&scope, declaration); i++) {
        if (scope.addr == declaration->addr)
            return intern_format("%s%s", prefix, name);
        const char *part = scope_name(&scope);
        if (part)
            prefix = intern_format("%s%s::", prefix, part);
    }
    return intern(name);
}

void debug_name_function(Dwarf_Die *die, struct frame *frame)
{
    const char *linkage =
        die_text(die, DW_AT_linkage_name) ?: die_text(die, DW_AT_MIPS_linkage_name);
    frame->function = linkage ? demangle_mangled(linkage) : NULL;
    frame->symbol = frame->function ? intern(linkage) : NULL;
    frame->parameters = frame->function ? demangle_parameters(linkage) : NULL;
    if (frame->function)
        return;
    const char *name = die_text(die, DW_AT_name);
    /* Zig's linkage name is the qualified one. C's is an alias such as __GI_strdup. */
    if (linkage && (!name || strchr(linkage, '.'))) {
        frame->function = demangle_any(linkage);
    } else if (name && *name) {
        Dwarf_Die declaration = die_declaration(die);
        frame->function = qualify(&declaration, name);
    }
}
