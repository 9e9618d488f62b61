/* A type, reduced to what a walk of the heap needs: its name, its size and where its pointers are.
 */
#pragma once

#include <elfutils/libdw.h>

#include "util/arena.h"
#include "util/map.h"
#include "util/vector.h"

enum slot_kind {
    SLOT_OWNER,   /* A smart pointer, or a container's pointer to its nodes. */
    SLOT_POINTER, /* A plain one. */
    SLOT_OPAQUE,  /* Words that may point to anything: a void *, or a union. */
    SLOT_ARRAY,   /* Of `target`, in place. */
    SLOT_TEXT,    /* An array of char. */
    SLOT_STRING,  /* These three are C++'s. */
    SLOT_VECTOR,
    SLOT_DEQUE,
    SLOT_COUNTED,     /* Rust's Vec: a pointer to elements, and their count. */
    SLOT_SWISS_TABLE, /* Its HashMap: a pointer to control bytes, and their count less 1. */
};

struct slot {
    enum slot_kind kind;
    uint64_t offset, size;
    struct type *target;
    const char *label;      /* What a programmer writes to reach it, as ".config.name". Interned. */
    int32_t count_distance; /* From the pointer, for the last two kinds. */
};

struct part {
    uint64_t offset;
    const struct type *type;
};

struct type {
    const char *name; /* Interned, and as in the source. */
    uint64_t size;    /* 0 if only the name is known. */
    bool is_record, is_character, is_array, is_laid_out;
    struct type *value;          /* In a container's node. */
    struct type *array, *shared; /* The types that are made from this one, once asked for. */
    const char *class_step;      /* Of a class that is known only by name: "->(Name)", for paths. */
    Dwarf_Die entry;

    /* Known once it has been laid out. */
    VECTOR(struct slot) slots; /* In order, with those of its members and bases. */
    VECTOR(struct part) parts; /* The records within it. */
    struct slot tail;          /* A flexible array, if it has a `target`. */
    bool is_polymorphic;
};

struct variable {
    const char *name;
    struct type *type;
    uint64_t address; /* Of a thread's variable: its offset in the module's block. */
    bool is_thread_local;
};

NAMED_VECTOR(variable_list, struct variable);

/* Every type that has been met. Zeroed, it is empty. */
struct types {
    VECTOR(struct type *) all;
    VECTOR(struct type *) records; /* That are defined, and not the standard library's. */
    struct map by_entry, by_identity, by_name, scope_of_entry;
    struct arena arena;
};

/* The type of that name and size, which is new and has no slots if there was none. `variant` tells
 * namesakes apart. */
struct type *type_named(struct types *types, const char *name, uint64_t size, uint64_t variant);

/* "T[]", which names a block. Its layout is that of its element. */
struct type *type_array_of(struct types *types, struct type *element);

/* Adds a slot without a label. */
void type_add_slot(struct type *type, enum slot_kind kind, uint64_t offset, uint64_t size,
                   struct type *target);

/* Adds the slots and parts of `inner`, which has been laid out, with `label` before theirs. */
void type_embed(struct type *type, uint64_t offset, const struct type *inner, const char *label);

/* A name from a compiler or a demangler as people write it: without default template arguments or
 * inline namespaces, and with "long" for "long int". Interned. */
const char *type_tidy_name(const char *name);

void types_free(struct types *types);

/* Whether a type that has been laid out has a pointer to its own kind, as a list's node has. */
static inline bool type_links_to_itself(const struct type *type)
{
    for (size_t i = 0; i < type->slots.count; i++)
        if (type->slots.items[i].target == type)
            return true;
    return false;
}
