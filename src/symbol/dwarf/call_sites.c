#include "symbol/dwarf/call_sites.h"

#include <dwarf.h>

#include "symbol/dwarf/die.h"
#include "util/intern.h"

enum { DEEPEST_NESTING = 1024 };

/* DWARF 5 renamed what was GNU's extension. */
static Dwarf_Attribute *either(Dwarf_Die *die, unsigned name, unsigned gnu_name,
                               Dwarf_Attribute *attribute)
{
    return dwarf_attr(die, name, attribute) ?: dwarf_attr(die, gnu_name, attribute);
}

static void read_target(Dwarf_Die *die, struct call_site *site)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    if (!die_follow(either(die, DW_AT_call_origin, DW_AT_abstract_origin, &attribute), &origin))
        return;
    const char *name = die_text(&origin, DW_AT_linkage_name) ?: die_text(&origin, DW_AT_name);
    site->symbol = name ? intern(name) : NULL;
    Dwarf_Addr base, start, end;
    if (dwarf_ranges(&origin, 0, &base, &start, &end) > 0)
        site->target = start;
}

static void read_site(Dwarf_Die *die, struct call_sites *sites)
{
    Dwarf_Attribute attribute;
    Dwarf_Addr address;
    if (dwarf_formaddr(either(die, DW_AT_call_return_pc, DW_AT_low_pc, &attribute), &address) == 0)
        address--;
    else if (dwarf_formaddr(dwarf_attr(die, DW_AT_call_pc, &attribute), &address) != 0)
        return;
    struct call_site site = {address, .is_tail_call = either(die, DW_AT_call_tail_call,
                                                             DW_AT_GNU_tail_call, &attribute)};
    read_target(die, &site);
    vector_push(sites, site);
}

static void read_scope(Dwarf_Die *scope, struct call_sites *sites, int nesting)
{
    if (nesting > DEEPEST_NESTING)
        return;
    FOR_EACH_CHILD (die, scope) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site)
            read_site(&die, sites);
        else if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine)
            read_scope(&die, sites, nesting + 1);
    }
}

void call_sites_read(Dwarf_Die *function, struct call_sites *sites)
{
    read_scope(function, sites, 0);
}
