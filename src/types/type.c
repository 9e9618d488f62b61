#include "types/type.h"

#include <ctype.h>

#include "util/intern.h"
#include "util/text.h"

struct type *type_named(struct types *types, const char *name, uint64_t size, uint64_t variant)
{
    name = intern(name);
    uint64_t *known =
        map_at(&types->by_identity, map_hash(map_hash((uintptr_t)name) + size) + variant);
    if (!*known) {
        struct type *type = arena_allocate(&types->arena, sizeof(*type));
        *type = (struct type){name, .size = size};
        vector_push(&types->all, type);
        *known = types->all.count;
    }
    return types->all.items[*known - 1];
}

struct type *type_array_of(struct types *types, struct type *element)
{
    if (!element->array) {
        element->array =
            type_named(types, intern_format("%s[]", element->name), 0, (uintptr_t)element);
        element->array->is_array = true;
    }
    return element->array;
}

void type_add_slot(struct type *type, enum slot_kind kind, uint64_t offset, uint64_t size,
                   struct type *target)
{
    vector_push(&type->slots, (struct slot){kind, offset, size, target, .label = intern("")});
}

void type_embed(struct type *type, uint64_t offset, const struct type *inner, const char *label)
{
    if (offset > type->size || inner->size > type->size - offset)
        return;
    for (size_t i = 0; i < inner->slots.count; i++) {
        struct slot slot = inner->slots.items[i];
        slot.offset += offset;
        slot.label = intern_format("%s%s", label, slot.label);
        vector_push(&type->slots, slot);
    }
    if (inner->is_record && !text_starts_with(inner->name, "std::"))
        vector_push(&type->parts, {offset, inner});
    for (size_t i = 0; i < inner->parts.count; i++)
        vector_push(&type->parts,
                    {offset + inner->parts.items[i].offset, inner->parts.items[i].type});
}

/* Just past the template argument that begins at `text`. */
static const char *skip_argument(const char *text)
{
    for (int depth = 0; *text && (depth || (*text != ',' && *text != '>')); text++)
        depth += (*text == '<' || *text == '(') - (*text == '>' || *text == ')');
    return text;
}

static bool is_default_argument(const char *text)
{
    static const char *const DEFAULTS[] = {"allocator<",
                                           "char_traits<",
                                           "less<",
                                           "hash<",
                                           "default_delete<",
                                           "equal_to<",
                                           "hash::random::RandomState"};
    if (!text_starts_with(text, "std::"))
        return text_starts_with(text, "(__gnu_cxx::_Lock_policy)") ||
               text_starts_with(text, "alloc::alloc::Global");
    text += strlen(text_starts_with(text, "std::__1::") ? "std::__1::" : "std::");
    for (size_t i = 0; i < COUNT_OF(DEFAULTS); i++)
        if (text_starts_with(text, DEFAULTS[i]))
            return true;
    return false;
}

const char *type_tidy_name(const char *name)
{
    static const char *const SPELLINGS[][2] = {
        {"std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >",
         "std::string"},
        {"std::__1::basic_string<char, std::__1::char_traits<char>, std::__1::allocator<char> >",
         "std::string"},
        {"std::__cxx11::", "std::"},
        {"std::__1::", "std::"},
        {"long long unsigned int", "unsigned long long"},
        {"long unsigned int", "unsigned long"},
        {"short unsigned int", "unsigned short"},
        {"long int", "long"},
        {"short int", "short"},
    };
    char *tidy = memory_copy(name, strlen(name)), *out = tidy;
    while (*name) {
        size_t i = out > tidy && (isalnum((unsigned char)out[-1]) || out[-1] == '_')
                       ? COUNT_OF(SPELLINGS)
                       : 0;
        while (i < COUNT_OF(SPELLINGS) && !text_starts_with(name, SPELLINGS[i][0]))
            i++;
        if (i < COUNT_OF(SPELLINGS)) {
            out = stpcpy(out, SPELLINGS[i][1]);
            name += strlen(SPELLINGS[i][0]);
        } else if (text_starts_with(name, ", ") && is_default_argument(name + 2)) {
            name = skip_argument(name + 2);
        } else if (*name == ' ' && (name[1] == '>' || name[1] == '*')) {
            name++;
        } else {
            *out++ = *name++;
        }
    }
    const char *result = intern_bytes(tidy, out - tidy);
    free(tidy);
    return result;
}

void types_free(struct types *types)
{
    for (size_t i = 0; i < types->all.count; i++) {
        vector_free(&types->all.items[i]->slots);
        vector_free(&types->all.items[i]->parts);
    }
    vector_free(&types->all);
    vector_free(&types->records);
    map_free(&types->by_entry);
    map_free(&types->by_identity);
    map_free(&types->by_name);
    map_free(&types->scope_of_entry);
    arena_free(&types->arena);
}
