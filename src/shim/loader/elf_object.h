/* Reads the objects that the loader has mapped. It stands in for dlsym and dl_iterate_phdr, which
 * allocate, take the loader's lock, and clear a pending dlerror. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct elf_object {
    uintptr_t bias;
    const char *name; /* the loader's own string; empty for the program */
    const Elf64_Dyn *dynamic;
    const struct link_map *link; /* or NULL */
    const Elf64_Phdr *segments;  /* NULL until elf_object_find_segments */
    unsigned segment_count;

    Elf64_Sym *symbols;
    const char *strings;
    const uint32_t *gnu_hash, *old_hash;
    const Elf64_Half *versions;
};

/* The loader's list, in the order that symbols are searched. It is safe to follow only while no
 * other thread can be unloading: at start-up, or under the loader's lock. */
const struct link_map *elf_object_list(void);
bool elf_object_is_shim(const Elf64_Dyn *dynamic);

/* The shim's place in the list, or NULL. After elf_object_stand_alone it is an entry of no list. */
const struct link_map *elf_object_own_link(void);

/* For a shim that the tool has mapped, of which the loader knows nothing. */
void elf_object_stand_alone(void);

/* That shim's entry if it holds `address`, or NULL. */
const struct link_map *elf_object_unlisted_at(uintptr_t address);

/* dl_iterate_phdr, which takes no lock in a thread that `holds_load_lock`. */
int elf_object_iterate(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context);

/* The start of glibc's struct dl_find_object, which older headers lack. A buffer for it needs
 * ELF_FOUND_OBJECT_SIZE bytes. */
struct elf_found_object {
    uint64_t flags;
    uintptr_t start, end;
    const struct link_map *link;
    const void *eh_frame_hdr;
};
enum { ELF_FOUND_OBJECT_SIZE = 96 };

void elf_object_open(struct elf_object *object, uintptr_t bias, const char *name,
                     const Elf64_Dyn *dynamic);
/* With no link, as in a static program, the object has no symbols and no imports. */
void elf_object_open_link(struct elf_object *object, const struct link_map *link);

/* Opens the next object of elf_object_list, or the first if `object` is zeroed. False at the end.
 */
bool elf_object_next(struct elf_object *object);

/* That of glibc's loader, or 0. */
uintptr_t elf_object_loader_bias(void);

/* An address above every frame of the stack that the process began with. */
uintptr_t elf_object_first_stack(void);

/* It does not follow the list, so it needs no lock. */
bool elf_object_open_loader(struct elf_object *object);

/* An object that was linked for address 0, and has its header at `start`, which may be 0. */
bool elf_object_open_image(struct elf_object *object, uintptr_t start);

/* Its first call must come at start-up. */
bool elf_object_find_segments(struct elf_object *object);

/* The addresses that its loadable segments span; only the executable ones if `flags` is PF_X. */
void elf_object_span(const struct elf_object *object, unsigned flags, uintptr_t *start,
                     uintptr_t *end);

/* The object's own definition, or NULL: the default version, or else an old one, which is all
 * that libc_malloc_debug.so has. */
Elf64_Sym *elf_object_symbol(const struct elf_object *object, const char *name);
void *elf_object_function(const struct elf_object *object, const char *name);

/* Whether it was linked with a library whose name begins so. */
bool elf_object_needs(const struct elf_object *object, const char *library);

/* The one of its destructors that exit calls last, or NULL. */
void *elf_object_last_destructor(const struct elf_object *object);

size_t elf_object_symbol_count(const struct elf_object *object);

/* Calls `visit` for each pointer that the loader binds by name. */
void elf_object_imports(const struct elf_object *object,
                        void (*visit)(const struct elf_object *, const char *name, void **slot,
                                      void *context),
                        void *context);
