#include "symbol/dwarf/debug_name.h"

#include <dwarf.h>

#include "symbol/demangle.h"
#include "util/intern.h"
#include "util/text.h"

/* Bounds for damaged files, whose references may form a loop. */
enum { MOST_REFERENCES = 16, MOST_SCOPES = 64 };

bool debug_name_follow(Dwarf_Attribute *reference, Dwarf_Die *target)
{
    if (!reference)
        return false;
    /* libdw 0.188 follows DWARF 5's form into the wrong file, but not GNU's equivalent. */
    if (reference->form == DW_FORM_ref_sup4)
        reference->form = DW_FORM_GNU_ref_alt;
    return dwarf_formref_die(reference, target);
}

static bool step_to_origin(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    if (!debug_name_follow(dwarf_attr(die, DW_AT_abstract_origin, &attribute)
                               ?: dwarf_attr(die, DW_AT_specification, &attribute),
                           &origin))
        return false;
    *die = origin;
    return true;
}

Dwarf_Die debug_name_declaration(Dwarf_Die *die)
{
    Dwarf_Die declaration = *die;
    for (int i = 0; i < MOST_REFERENCES && step_to_origin(&declaration); i++)
        continue;
    return declaration;
}

Dwarf_Attribute *debug_name_attribute(Dwarf_Die *die, unsigned name, Dwarf_Attribute *attribute)
{
    Dwarf_Die entry = *die;
    for (int i = 0; !dwarf_attr(&entry, name, attribute); i++)
        if (i == MOST_REFERENCES || !step_to_origin(&entry))
            return NULL;
    return attribute;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(debug_name_attribute(die, name, &attribute));
}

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
    Dwarf_Die member;
    for (int end = dwarf_child(type, &member); !end; end = dwarf_siblingof(&member, &member))
        if (dwarf_hasattr(&member, DW_AT_artificial) &&
            text_starts_with(text_of(&member, DW_AT_name) ?: "", "operator()"))
            return true;
    return false;
}

static const char *scope_name(Dwarf_Die *scope)
{
    switch (dwarf_tag(scope)) {
    case DW_TAG_namespace:
        return text_of(scope, DW_AT_name) ?: "(anonymous namespace)";
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
        return text_of(scope, DW_AT_name) ?: is_lambda(scope) ? "{lambda}" : "{unnamed type}";
    case DW_TAG_subprogram:
    case DW_TAG_module:
        return text_of(scope, DW_AT_name);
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
    const char *linkage = text_of(die, DW_AT_linkage_name) ?: text_of(die, DW_AT_MIPS_linkage_name);
    frame->function = linkage ? demangle_mangled(linkage) : NULL;
    frame->symbol = frame->function ? intern(linkage) : NULL;
    frame->parameters = frame->function ? demangle_parameters(linkage) : NULL;
    if (frame->function)
        return;
    const char *name = text_of(die, DW_AT_name);
    /* Zig's linkage name is the qualified one. C's is an alias such as __GI_strdup. */
    if (linkage && (!name || strchr(linkage, '.'))) {
        frame->function = demangle_any(linkage);
    } else if (name && *name) {
        Dwarf_Die declaration = debug_name_declaration(die);
        frame->function = qualify(&declaration, name);
    }
}
