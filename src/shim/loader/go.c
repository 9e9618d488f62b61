#include "shim/loader/go.h"

#include "shim/loader/elf_object.h"

#include <string.h>

/* Go's linker adds a note with its build ID. */
static bool has_go_note(struct elf_object *program)
{
    for (unsigned i = 0; elf_object_find_segments(program) && i < program->segment_count; i++) {
        const Elf64_Phdr *segment = &program->segments[i];
        const void *start = (const void *)(program->bias + segment->p_vaddr);
        for (const uint32_t *word = start;
             segment->p_type == PT_NOTE &&
             (const char *)(word + 1) <= (const char *)start + segment->p_memsz;
             word++)
            if (memcmp(word, "Go\0", sizeof *word) == 0)
                return true;
    }
    return false;
}

static void note_threads(const struct elf_object *object, const char *name, void **slot,
                         void *found)
{
    (void)object;
    (void)slot;
    *(bool *)found |= strcmp(name, "pthread_create") == 0;
}

bool go_is_without_cgo(void)
{
    struct elf_object program;
    bool uses_libc = false;
    elf_object_open_link(&program, elf_object_list());
    if (!has_go_note(&program))
        return false;
    elf_object_imports(&program, note_threads, &uses_libc);
    return !uses_libc;
}
