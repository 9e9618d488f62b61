#include "target/core/core.h"

#include "common/loaded_elf.h"

#include <elf.h>
#include <string.h>

enum { PAGE = 4096, RED_ZONE = 128 };
/* Offsets in the kernel's elf_prstatus and elf_prpsinfo. */
enum { STATUS_ID = 32, STATUS_REGISTERS = 112, INFO_PID = 24, INFO_NAME = 40 };

struct reading {
    struct core *core;
    const uint8_t *bytes;
    size_t size;
    SCRATCH_ARRAY(struct target_mapping) files;
    uintptr_t in_first_stack;
};

static const struct core_part *find_part(const struct target *target, uintptr_t address)
{
    const struct core *core = (const struct core *)target;
    return SPANS_FIND(&core->dumped, address) ?: SPANS_FIND(&core->supplied, address);
}

const void *core_parts_view(const core_parts *parts, uintptr_t address, size_t size)
{
    const struct core_part *part = SPANS_FIND(parts, address);
    return part && size <= part->span.end - address ? part->bytes + (address - part->span.start)
                                                    : NULL;
}

static const void *view(struct target *target, uintptr_t address, size_t size)
{
    const struct core *core = (const struct core *)target;
    return core_parts_view(&core->dumped, address, size)
               ?: core_parts_view(&core->supplied, address, size);
}

static size_t read_memory(struct target *target, uintptr_t address, void *buffer, size_t size)
{
    size_t done = 0;
    for (const struct core_part *part; done < size && (part = find_part(target, address + done));) {
        size_t step = part->span.end - (address + done);
        step = step < size - done ? step : size - done;
        memcpy((char *)buffer + done, part->bytes + (address + done - part->span.start), step);
        done += step;
    }
    return done;
}

static struct span first_written(struct target *target, struct span span, size_t most)
{
    (void)most;
    const core_parts *parts = &((struct core *)target)->dumped;
    FOR_EACH_OVERLAP (i, parts, span) {
        const struct target_mapping *mapping =
            target_mapping_at(target, parts->items[i].span.start);
        if (mapping && mapping->may_hold_pointers)
            return span_overlap(span, parts->items[i].span);
    }
    return (struct span){0, 0};
}

static bool refresh(struct target *target)
{
    return !target->is_gone;
}

static bool has_run(struct target *target)
{
    (void)target;
    return false;
}

void core_set_registers(struct target_thread *thread, const uint64_t kernel[KERNEL_REGISTERS])
{
    static const uint8_t PLACES[TARGET_REGISTERS] = {10, 12, 11, 5, 13, 14, 4, 19, 9,
                                                     8,  7,  6,  3, 2,  1,  0, 16};
    for (size_t i = 0; i < TARGET_REGISTERS; i++)
        thread->captured.registers[i] = kernel[PLACES[i]];
    /* Outside a system call, a vector register may hold a pointer too. */
    thread->state = (int64_t)kernel[KERNEL_CALL_NUMBER] >= 0 ? TARGET_CAPTURED : TARGET_BLOCKED;
    thread->captured.sp =
        thread->captured.registers[TARGET_SP] - (thread->state == TARGET_CAPTURED ? RED_ZONE : 0);
}

static uint64_t word_at(const uint8_t *bytes, size_t index)
{
    uint64_t word;
    memcpy(&word, bytes + 8 * index, sizeof word);
    return word;
}

static bool is_page_span(struct span span)
{
    return !span_is_empty(span) && span.end <= HIGHEST_ADDRESS &&
           (span.start | span.end) % PAGE == 0;
}

/* A count, a page size, each mapping's start, end and page in its file, and then the paths. */
static void read_files(struct reading *reading, const uint8_t *note, size_t size)
{
    const uint64_t count = size >= 16 ? word_at(note, 0) : 0;
    if (!count || count > (size - 16) / 24)
        return;
    const char *path = (const char *)note + 16 + 24 * count, *end = (const char *)note + size;
    const char *last = "";
    uint64_t inode = 0;
    for (uint64_t i = 0; i < count && memchr(path, 0, end - path); i++, path += strlen(path) + 1) {
        inode += strcmp(path, last) != 0;
        last = path;
        const struct target_mapping file = {{word_at(note, 2 + 3 * i), word_at(note, 3 + 3 * i)},
                                            word_at(note, 4 + 3 * i) * word_at(note, 1),
                                            inode,
                                            path,
                                            .is_readable = true,
                                            .is_executable = true};
        if (is_page_span(file.span))
            SCRATCH_PUSH(reading->core->target.scratch, &reading->files, file);
    }
}

static void read_note(struct reading *reading, uint32_t type, const uint8_t *note, size_t size)
{
    struct core *core = reading->core;
    uint64_t registers[KERNEL_REGISTERS];
    if (type == NT_PRSTATUS && size >= STATUS_REGISTERS + sizeof registers) {
        struct target_thread thread = {.captured.id = (int32_t)word_at(note + STATUS_ID, 0)};
        memcpy(registers, note + STATUS_REGISTERS, sizeof registers);
        core_set_registers(&thread, registers);
        SCRATCH_PUSH(core->target.scratch, &core->target.threads, thread);
    } else if (type == NT_PRPSINFO && size >= INFO_NAME + sizeof core->command) {
        memcpy(&core->pid, note + INFO_PID, sizeof core->pid);
        memcpy(core->command, note + INFO_NAME, sizeof core->command - 1);
    } else if (type == NT_AUXV) {
        for (size_t i = 0; i + 1 < size / 8; i += 2)
            if (word_at(note, i) == AT_RANDOM)
                reading->in_first_stack = word_at(note, i + 1);
    } else if (type == NT_FILE) {
        read_files(reading, note, size);
    }
}

/* How much of a segment the file has. */
static size_t present_size(const struct reading *reading, const Elf64_Phdr *segment)
{
    const size_t left = segment->p_offset < reading->size ? reading->size - segment->p_offset : 0;
    return segment->p_filesz < left ? segment->p_filesz : left;
}

static void read_notes(struct reading *reading, const Elf64_Phdr *segment)
{
    const size_t size = present_size(reading, segment);
    struct loaded_elf_notes rest = {reading->bytes + (size ? segment->p_offset : 0), size, 4};
    for (struct loaded_elf_note note; loaded_elf_next_note(&rest, &note);)
        if (note.head.n_namesz == sizeof "CORE")
            read_note(reading, note.head.n_type, note.value, note.head.n_descsz);
}

static void read_segment(struct reading *reading, Elf64_Phdr segment)
{
    struct core *core = reading->core;
    struct target *target = &core->target;
    struct target_mapping mapping = {{segment.p_vaddr, segment.p_vaddr + segment.p_memsz},
                                     .path = ""};
    const size_t count = target->mappings.count;
    if (!is_page_span(mapping.span) || segment.p_filesz > segment.p_memsz ||
        (count && mapping.span.start < target->mappings.items[count - 1].span.end))
        return;
    const struct target_mapping *file = SPANS_FIND(&reading->files, mapping.span.start);
    if (file) {
        mapping.offset = file->offset + (mapping.span.start - file->span.start);
        mapping.inode = file->inode;
        mapping.path = file->path;
    } else if (span_holds(mapping.span, reading->in_first_stack)) {
        mapping.path = "[stack]";
    }
    mapping.is_readable = segment.p_flags & PF_R;
    mapping.is_writable = segment.p_flags & PF_W;
    mapping.is_executable = segment.p_flags & PF_X;
    mapping.may_hold_pointers =
        segment.p_filesz && (mapping.is_writable || !(mapping.inode && mapping.is_executable));
    SCRATCH_PUSH(target->scratch, &target->mappings, mapping);

    const size_t present = present_size(reading, &segment);
    core->cut_bytes += segment.p_filesz - present;
    if (present >= 8)
        SCRATCH_PUSH(target->scratch, &core->dumped,
                     {{mapping.span.start, mapping.span.start + (present & -8UL)},
                      reading->bytes + segment.p_offset});
}

/* gdb writes no segment for a file's pages that it leaves out. */
static void add_absent_files(struct reading *reading)
{
    struct target *target = &reading->core->target;
    const size_t count = target->mappings.count;
    uintptr_t covered = 0;
    for (size_t i = 0; i < reading->files.count; i++) {
        const struct target_mapping file = reading->files.items[i];
        size_t next =
            spans_first_above(target->mappings.items, count, sizeof file, file.span.start);
        if (file.span.start >= covered &&
            (next == count || target->mappings.items[next].span.start >= file.span.end)) {
            SCRATCH_PUSH(target->scratch, &target->mappings, file);
            covered = file.span.end;
        }
    }
    SPANS_SORT(&target->mappings);
}

const char *core_open(struct core *core, struct scratch *scratch, const void *bytes, size_t size)
{
    static const struct target_methods METHODS = {refresh,       has_run, read_memory,
                                                  first_written, NULL,    NULL};
    *core = (struct core){.target = {&METHODS, scratch, PAGE, .view = view}};
    struct reading reading = {core, bytes, .size = size};
    Elf64_Ehdr header;
    if (size < sizeof header || memcmp(bytes, ELFMAG, SELFMAG) != 0)
        return "it is not a core file";
    memcpy(&header, bytes, sizeof header);
    if (header.e_type != ET_CORE)
        return "it is a program or a library, not a core file";
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64)
        return "it is the core of another kind of machine; only x86-64 is known";
    size_t count = header.e_phnum;
    Elf64_Shdr extension;
    if (count == PN_XNUM && header.e_shoff <= size - sizeof extension) {
        memcpy(&extension, reading.bytes + header.e_shoff, sizeof extension);
        count = extension.sh_info;
    }
    Elf64_Phdr segment;
    if (header.e_phoff > size || count > (size - header.e_phoff) / sizeof segment)
        return "it is cut short, within its list of segments";
    for (size_t i = 0; i < count && !core->target.threads.count; i++) {
        memcpy(&segment, reading.bytes + header.e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_type == PT_NOTE)
            read_notes(&reading, &segment);
    }
    if (!core->target.threads.count)
        return "it is cut short, and lacks the notes that list its threads and files";
    SPANS_SORT(&reading.files);
    for (size_t i = 0; i < count; i++) {
        memcpy(&segment, reading.bytes + header.e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_type == PT_LOAD)
            read_segment(&reading, segment);
    }
    add_absent_files(&reading);
    return core->dumped.count ? NULL : "it holds no memory; it may have been cut short";
}

void core_supply(struct core *core, const char *path, const void *bytes, size_t size)
{
    for (size_t i = 0; i < core->target.mappings.count; i++) {
        const struct target_mapping *mapping = &core->target.mappings.items[i];
        /* Where a writable page is missing, the file's is out of date. */
        if (mapping->is_writable || mapping->offset >= size || strcmp(mapping->path, path) != 0)
            continue;
        const struct span in_file = {mapping->span.start,
                                     mapping->span.start + (size - mapping->offset)};
        SCRATCH_PUSH(
            core->target.scratch, &core->supplied,
            {span_overlap(mapping->span, in_file), (const uint8_t *)bytes + mapping->offset});
    }
    SPANS_SORT(&core->supplied);
}
