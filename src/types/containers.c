#include "types/containers.h"

#include <dwarf.h>

#include "symbol/dwarf/die.h"
#include "util/intern.h"
#include "util/text.h"

enum { WORD = 8, STRING_SIZE = 32, LIBCXX_STRING_SIZE = 24 };

/* Offsets count back from the container's end, since in libstdc++ an allocator with state comes
 * first. In libc++ it does not, so its rules are only for the usual size. */
static const struct container {
    const char *name; /* Of the base or member that has the pointers. */
    enum slot_kind kind;
    unsigned parameter, from_end, size;
    /* Of its nodes: */
    const char *node;
    unsigned first_link, links, value;
    unsigned entries; /* The container's own pointers to them. */
    unsigned usual_size;
} CONTAINERS[] = {
    {"std::_Vector_base<", SLOT_VECTOR, 0, 24, .size = 24},
    {"std::_Deque_base<", SLOT_DEQUE, 0, 80, .size = 80},
    {"std::__shared_ptr<", SLOT_OWNER, 0, 16, .size = WORD},
    {"std::_Rb_tree<", SLOT_OWNER, 1, 32, WORD, "map", 8, 3, 32, .entries = 3},
    {"std::_List_base<", SLOT_OWNER, 0, 24, WORD, "list", 0, 2, 16, .entries = 2},
    {"std::_Fwd_list_base<", SLOT_OWNER, 0, 8, WORD, "forward_list", 0, 1, 8, .entries = 1},
    {"std::_Hashtable<", SLOT_OWNER, 1, 40, WORD, "unordered_map", 0, 1, 8, .entries = 1},
    {"std::vector<", SLOT_VECTOR, 0, 24, 24, .usual_size = 24},
    {"std::shared_ptr<", SLOT_OWNER, 0, 16, WORD, .usual_size = 16},
    {"std::__tree<", SLOT_OWNER, 0, 24, WORD, "map", 0, 3, 32, 2, 24},
    {"std::__list_imp<", SLOT_OWNER, 0, 24, WORD, "list", 0, 2, 16, 2, 24},
    {"std::__hash_table<", SLOT_OWNER, 0, 24, WORD, "unordered_map", 0, 1, 16, 1, 40},
};

/* "[]" stands for a container's nodes, whichever of its pointers leads to them. */
static struct slot link_at(uint64_t offset, struct type *node)
{
    return (struct slot){SLOT_OWNER, offset, WORD, node, .label = intern("")};
}

struct type *containers_parameter(struct types *types, struct type *type, unsigned number,
                                  const struct type_source *source)
{
    FOR_EACH_CHILD (entry, &type->entry)
        if (dwarf_tag(&entry) == DW_TAG_template_type_parameter && !number--)
            return source->type_of(types, &entry);
    return NULL;
}

/* "std::map<int, Shape> node" for a value of std::pair<const int, Shape>. */
static const char *node_name(const struct container *container, const struct type *value)
{
    const char *kind = container->node, *arguments = value->name;
    const size_t length = strlen(kind);
    if (!text_ends_with(kind, "map"))
        return intern_format("std::%s<%s> node", kind, arguments);
    if (!text_starts_with(arguments, "std::pair<"))
        return intern_format("std::%.*sset<%s> node", (int)length - 3, kind, arguments);
    arguments += strlen("std::pair<");
    arguments += text_starts_with(arguments, "const ") ? strlen("const ") : 0;
    const char *suffix = strstr(arguments, " const, ");
    return suffix ? intern_format("std::%s<%.*s%s node", kind, (int)(suffix - arguments), arguments,
                                  suffix + strlen(" const"))
                  : intern_format("std::%s<%s node", kind, arguments);
}

/* The value is embedded when the node is laid out, since it may hold this very container. */
static struct type *node_of(struct types *types, const struct container *container,
                            struct type *value)
{
    struct type *node = type_named(types, node_name(container, value),
                                   container->value + value->size, (uintptr_t)value);
    if (!node->value)
        for (unsigned i = 0; i < container->links; i++)
            vector_push(&node->slots, link_at(container->first_link + WORD * i, node));
    node->value = value;
    return node;
}

static struct type *bucket_of(struct types *types, struct type *node)
{
    struct type *bucket = type_named(types, CONTAINERS_BUCKET, WORD, (uintptr_t)node);
    if (!bucket->slots.count)
        vector_push(&bucket->slots, link_at(0, node));
    return bucket;
}

static void lay_out_node(struct types *types, struct type *node, const struct type_source *source)
{
    source->lay_out(types, node->value);
    type_embed(node, node->size - node->value->size, node->value, "[]");
    for (size_t i = 0; i < node->slots.count; i++) {
        const char **label = &node->slots.items[i].label;
        if (text_starts_with(*label, "[].second") &&
            text_starts_with(node->value->name, "std::pair<"))
            *label = intern_format("[]%s", *label + strlen("[].second"));
    }
}

static void add_string(struct types *types, struct type *type)
{
    struct type *character = type_named(types, "char", 1, 0);
    character->is_character = true;
    /* libc++'s pointer is its last word. */
    const uint64_t offset = type->size == STRING_SIZE ? 0 : type->size - WORD;
    type_add_slot(type, SLOT_STRING, offset, type->size - offset, character);
}

/* libc++'s maps keep each pair in a record of their own. */
static struct type *unwrap(struct types *types, struct type *value,
                           const struct type_source *source)
{
    if (!value || !value->is_record ||
        !(text_starts_with(value->name, "std::__value_type<") ||
          text_starts_with(value->name, "std::__hash_value_type<")))
        return value;
    FOR_EACH_CHILD (member, &value->entry)
        if (dwarf_tag(&member) == DW_TAG_member)
            return source->type_of(types, &member);
    return value;
}

bool containers_lay_out(struct types *types, struct type *type, const struct type_source *source)
{
    if (type->value) {
        lay_out_node(types, type, source);
        return true;
    }
    if (!type->is_record || !text_starts_with(type->name, "std::"))
        return false;
    if (strcmp(type->name, "std::string") == 0 &&
        (type->size == STRING_SIZE || type->size == LIBCXX_STRING_SIZE)) {
        add_string(types, type);
        return true;
    }
    /* A nested class's name begins like its container's. */
    const char *own_name = dwarf_diename(&type->entry) ?: "";
    if (text_starts_with(own_name, "optional<")) {
        struct type *value = containers_parameter(types, type, 0, source);
        if (value) {
            source->lay_out(types, value);
            type_embed(type, 0, value, "");
        }
        return value;
    }
    for (const struct container *at = CONTAINERS; at < CONTAINERS + COUNT_OF(CONTAINERS); at++) {
        if (!text_starts_with(own_name, at->name + strlen("std::")) || type->size < at->from_end ||
            (at->usual_size &&
             (type->size != at->usual_size || text_starts_with(own_name, "vector<bool"))))
            continue;
        struct type *value =
            unwrap(types, containers_parameter(types, type, at->parameter, source), source);
        if (!value || (!value->size && at->size != WORD) || (!value->size && at->node))
            return false;
        const uint64_t offset = type->size - at->from_end;
        struct type *node = at->node ? node_of(types, at, value) : NULL;
        if (node && text_starts_with(at->node, "unordered") && offset >= 2 * WORD)
            vector_push(&type->slots, link_at(offset - 2 * WORD, bucket_of(types, node)));
        for (unsigned i = 0; i < at->entries; i++)
            vector_push(&type->slots, link_at(offset + WORD * i, node));
        if (!node)
            type_add_slot(type, at->kind, offset, at->size, value);
        if (at->kind == SLOT_OWNER && !at->node)
            type_add_slot(type, SLOT_OPAQUE, offset + WORD, WORD, NULL);
        return true;
    }
    return false;
}

void containers_mark_owners(struct type *type)
{
    for (size_t i = 0; text_starts_with(type->name, "std::unique_ptr<") && i < type->slots.count;
         i++)
        if (type->slots.items[i].kind == SLOT_POINTER)
            type->slots.items[i].kind = SLOT_OWNER;
}

/* clang leaves std::string to the library's own debug information. */
struct type *containers_declared(struct types *types, const char *name)
{
    const uint64_t string_size =
        text_starts_with(name, "std::__1::") ? LIBCXX_STRING_SIZE : STRING_SIZE;
    name = type_tidy_name(name);
    const bool is_string = strcmp(name, "std::string") == 0;
    struct type *type = type_named(types, name, is_string ? string_size : 0, 0);
    if (is_string && !type->slots.count)
        add_string(types, type);
    return type;
}

struct type *containers_shared_block(struct types *types, struct type *object, uint64_t header)
{
    if (!object->shared) {
        object->shared = type_named(types, intern_format("std::make_shared<%s>", object->name),
                                    object->size ? header + object->size : 0, (uintptr_t)object);
        type_embed(object->shared, header, object, "");
        object->shared->class_step = object->class_step;
    }
    return object->shared;
}
