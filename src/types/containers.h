/* libstdc++'s and libc++'s containers. DWARF declares their nodes' links as pointers to a base
 * without a value, so the nodes are described here, from the templates' parameters. */
#pragma once

#include "types/type.h"

/* How to get at the types within a container. */
struct type_source {
    struct type *(*type_of)(struct types *types, Dwarf_Die *owner);
    struct type *(*lay_out)(struct types *types, struct type *type);
};

/* A template's type argument, counted from 0; or NULL. */
struct type *containers_parameter(struct types *types, struct type *type, unsigned number,
                                  const struct type_source *source);

/* Lays out a container or its node, or returns false for any other type. */
bool containers_lay_out(struct types *types, struct type *type, const struct type_source *source);

/* Turns a unique_ptr's pointer into an owner. */
void containers_mark_owners(struct type *type);

/* A record that no module defines. Of most only the name is known. That is not yet tidied. */
struct type *containers_declared(struct types *types, const char *name);

/* What make_shared allocates: a header, and then an object, which must have been laid out. */
struct type *containers_shared_block(struct types *types, struct type *object, uint64_t header);

/* The name of a hash table's pointer to its nodes. It adds nothing to their path. */
#define CONTAINERS_BUCKET "hash bucket"

enum { CONTAINERS_SHARED_HEADER = 16, CONTAINERS_LIBCXX_SHARED_HEADER = 24 };
