/* Types and variables from DWARF. A module is indexed once, and a type is laid out when it is first
 * needed. The DWARF must stay open. */
#pragma once

#include "types/type.h"

/* Appends the variables that have a fixed place, at their ELF addresses. Index every module before
 * anything is laid out, since one may define what another only declares. */
void dwarf_types_index(struct types *types, Dwarf *dwarf, struct variable_list *variables);

/* The type of a variable, a member or a template's parameter; NULL for void. */
struct type *dwarf_types_of(struct types *types, Dwarf_Die *owner);

/* The only record with that tidy name, or NULL. */
struct type *dwarf_types_find(const struct types *types, const char *name);

void dwarf_types_lay_out_now(struct types *types, struct type *type);

static inline struct type *dwarf_types_lay_out(struct types *types, struct type *type)
{
    if (!type->is_laid_out)
        dwarf_types_lay_out_now(types, type);
    return type;
}
