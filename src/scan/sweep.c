#include "scan/sweep.h"

#include "scan/mark.h"

#include <string.h>

enum {
    /* A pass misses a pointer that hops between two places about half the time. */
    QUIET_PASSES = 15,
    MOST_PASSES = 48,
    /* Looking for disguised pointers doubles the work, and few programs have any. */
    QUIET_PASSES_FOR_DISGUISES = 2,
    FILTER_GRANULE_SHIFT = 8,
    FILTER_BITS = 1 << 22,
    LONGEST_UNREAD = 32 << 10,
};

/* Below this, ordinary numbers look like addresses. */
#define LOW_ADDRESSES (1UL << 32)

struct sweep {
    struct scan *scan;
    struct span candidates; /* all lie within it, their ends included */
    uint64_t *filter;       /* a bit for each granule that one touches */
    uint64_t *is_listed;    /* in this pass */
    bool is_first, looks_for_disguises;
    uint32_t pointers_found, disguises_found;

    struct root_area *area; /* that is being read; NULL for blocks */
    struct span unread;     /* neighbouring blocks, to be read as one */
};

uint32_t sweep_checksum(struct window *window, struct span span)
{
    uint64_t sum = 0;
    for (struct window_piece piece; window_next(window, &span, &piece);) {
        for (size_t i = 0; i < piece.count; i++) {
            uint64_t product =
                piece.words[i] * ((piece.address + 8 * i) * 0x9e3779b97f4a7c15UL | 1);
            sum += product ^ product >> 29;
        }
    }
    return (uint32_t)(sum ^ sum >> 32);
}

static size_t filter_bit(uintptr_t address)
{
    return address >> FILTER_GRANULE_SHIFT & (FILTER_BITS - 1);
}

static inline bool is_near_candidate(const struct sweep *sweep, uintptr_t address)
{
    return address - sweep->candidates.start <= sweep->candidates.end - sweep->candidates.start &&
           bits_has(sweep->filter, filter_bit(address));
}

static void build_filter(struct sweep *sweep)
{
    const struct scan *scan = sweep->scan;
    for (struct block_cursor cursor = {0}; block_index_next(&scan->blocks, &cursor);) {
        if (scan_is_marked(scan, cursor.id))
            continue;
        sweep->candidates =
            (struct span){sweep->candidates.start ?: cursor.span.start, cursor.span.end};
        uintptr_t granules = (span_size(cursor.span) >> FILTER_GRANULE_SHIFT) + 2;
        for (uintptr_t i = 0; i < granules && i < FILTER_BITS; i++)
            bits_add(sweep->filter, filter_bit(cursor.span.start + (i << FILTER_GRANULE_SHIFT)));
    }
}

static void hold(struct sweep *sweep, uint32_t id, uintptr_t place, uint32_t *count)
{
    struct scan *scan = sweep->scan;
    const uint32_t source = block_index_find(&scan->blocks, place, &(struct span){0, 0});
    mark_hold(scan, id,
              sweep->area                    ? mark_root(scan, sweep->area, place)
              : scan_is_marked(scan, source) ? source
                                             : 0);
    ++*count;
}

/* An empty string behind its header, or `new T[0]` behind its count, points just past its block.
 * Where the next block starts right there, nobody can tell which of the two is meant. */
static void read_end_pointer(struct sweep *sweep, uintptr_t address, uintptr_t place,
                             bool starts_block)
{
    struct scan *scan = sweep->scan;
    struct span block;
    uint32_t id = block_index_find(&scan->blocks, address - 1, &block);
    uintptr_t count = 1;
    if (!id || scan_is_marked(scan, id))
        return;
    if (starts_block && span_size(block) == sizeof count)
        target_read(scan->target, block.start, &count, sizeof count);
    if (!starts_block || !count)
        hold(sweep, id, place, &sweep->pointers_found);
    else if (span_size(block) <= GRAPH_LARGEST_HEADER)
        bits_add(scan->is_doubted, id);
}

static __attribute__((noinline)) void read_pointer(struct sweep *sweep, uintptr_t address,
                                                   uintptr_t place)
{
    struct scan *scan = sweep->scan;
    struct span block;
    uint32_t id = block_index_find(&scan->blocks, address, &block);
    if (id && !scan_is_marked(scan, id) &&
        !(sweep->area && mark_is_chunk_pointer(scan, sweep->area, block, address)))
        hold(sweep, id, place, &sweep->pointers_found);
    if (address % 8 == 0 && (!id || address == block.start))
        read_end_pointer(sweep, address, place, id);
}

/* Chance makes many words look like these, so they must point to a block's start or just behind a
 * header. */
static __attribute__((noinline)) void read_disguised(struct sweep *sweep, uintptr_t address,
                                                     uintptr_t place)
{
    struct span block;
    uint32_t id = block_index_find(&sweep->scan->blocks, address, &block);
    if (id && !scan_is_marked(sweep->scan, id) &&
        address - block.start <= (address < LOW_ADDRESSES ? 0 : GRAPH_LARGEST_HEADER))
        hold(sweep, id, place, &sweep->disguises_found);
}

/* ctypes and cffi hand addresses to Python as integers. `words` are an object's references, type,
 * length and digits. A free-threaded build's freed objects lie among the roots; theirs are 0. */
static void read_integer(struct sweep *sweep, const uintptr_t words[5], uintptr_t place)
{
    enum { DIGIT_BITS = 30, SIGN_BITS = 3, FIRST_WITH_SIGN_BITS = 12, SHARED_FLAG_BITS = 2 };
    const struct python_layout *python = &sweep->scan->python;
    if (python->is_free_threaded && !(words[0] >> 32) && !(words[1] >> SHARED_FLAG_BITS))
        return;
    const unsigned shift = python->minor >= FIRST_WITH_SIGN_BITS ? SIGN_BITS : 0;
    uintptr_t address = words[3] == 1UL << shift ? (uint32_t)words[4]
                        : words[3] == 2UL << shift
                            ? (uint32_t)words[4] | words[4] >> 32 << DIGIT_BITS
                            : 0;
    struct span block;
    uint32_t id = is_near_candidate(sweep, address)
                      ? block_index_find(&sweep->scan->blocks, address, &block)
                      : 0;
    if (id && !scan_is_marked(sweep->scan, id))
        hold(sweep, id, place, &sweep->disguises_found);
}

/* `recent` holds the last words that were read, the newest last. */
static void read_disguises(struct sweep *sweep, const struct window_piece *piece,
                           uintptr_t recent[5])
{
    const uintptr_t integer_type = sweep->scan->python.integer_type;
    for (size_t i = 0; i < piece->count; i++) {
        const uintptr_t word = piece->words[i], before = recent[4], place = piece->address + 8 * i;
        if (integer_type) {
            memcpy(recent, (uintptr_t[]){recent[1], recent[2], recent[3], before}, 4 * sizeof word);
            recent[4] = word;
            if (recent[2] == integer_type)
                read_integer(sweep, recent, place);
        }
        recent[4] = word;
        if (!(word | before))
            continue;
        if (is_near_candidate(sweep, ~word))
            read_disguised(sweep, ~word, place);
#pragma GCC unroll 7
        for (unsigned shift = 8; shift < 64; shift += 8)
            if (is_near_candidate(sweep, before >> shift | word << (64 - shift)))
                read_disguised(sweep, before >> shift | word << (64 - shift), place - 8);
    }
}

static void read_span(struct sweep *sweep, struct span span)
{
    uintptr_t recent[5] = {0};
    struct scan *scan = sweep->scan;
    for (struct window_piece piece;
         scan->marked_count < scan->blocks.count && window_next(&scan->window, &span, &piece);) {
        for (size_t i = 0; i < piece.count; i++)
            if (is_near_candidate(sweep, graph_untag(piece.words[i])))
                read_pointer(sweep, graph_untag(piece.words[i]), piece.address + 8 * i);
        if (sweep->looks_for_disguises)
            read_disguises(sweep, &piece, recent);
    }
}

static void read_blocks(struct sweep *sweep)
{
    sweep->area = NULL;
    read_span(sweep, sweep->unread);
    sweep->unread = (struct span){0, 0};
}

/* A block that is new since the first reading counts as reachable, and so does one that changes. */
static bool stays_candidate(struct sweep *sweep, struct span block)
{
    struct scan *scan = sweep->scan;
    struct span known;
    const uint32_t id = block_index_find(&scan->blocks, block.start, &known);
    if (!id || known.start != block.start || known.end != block.end || scan_is_marked(scan, id))
        return false;
    /* They lie below it, and the window moves only up. */
    read_blocks(sweep);
    if (scan_is_marked(scan, id))
        return false;
    const uint32_t checksum = sweep_checksum(&scan->window, block);
    bits_add(sweep->is_listed, id);
    if (sweep->is_first || checksum == scan->parents[id]) {
        scan->parents[id] = checksum;
        return true;
    }
    mark_hold(scan, id, 0);
    return false;
}

static void visit_block(void *context, struct span block)
{
    struct sweep *sweep = context;
    if (is_near_candidate(sweep, block.start) && stays_candidate(sweep, block))
        return;
    /* Only glibc's word of size may lie between neighbours, and no disguise spans two blocks. */
    const uintptr_t header = sweep->scan->heap->has_chunk_pointers ? 8 : 0;
    if (block.start - sweep->unread.end > header || sweep->looks_for_disguises ||
        span_size(sweep->unread) > LONGEST_UNREAD) {
        read_blocks(sweep);
        sweep->unread.start = block.start;
    }
    sweep->unread.end = block.end;
}

static void visit_other(void *context, struct span other)
{
    struct sweep *sweep = context;
    root_areas *areas = &sweep->scan->roots.areas;
    read_blocks(sweep);
    FOR_EACH_OVERLAP (i, areas, other) {
        sweep->area = &areas->items[i];
        read_span(sweep, span_overlap(other, areas->items[i].span));
    }
}

/* The pass went by while it was still a candidate, and its edges are from the first reading. */
static void visit_cleared(void *context, uint32_t id)
{
    struct sweep *sweep = context;
    sweep->area = NULL;
    if (bits_has(sweep->is_listed, id))
        read_span(sweep, block_index_span(&sweep->scan->blocks, id));
}

static void visit_word(void *context, uintptr_t word)
{
    if (is_near_candidate(context, graph_untag(word)))
        read_pointer(context, graph_untag(word), 0);
}

static void read_outside_memory(struct sweep *sweep)
{
    struct target *target = sweep->scan->target;
    sweep->area = &(struct root_area){.kind = SCAN_STACK};
    for (size_t i = 0; i < target->threads.count; i++)
        for (size_t number = 0; number < GUIDE_REGISTERS; number++)
            visit_word(sweep, target->threads.items[i].captured.registers[number]);
    /* Only once, since the kernel locks an epoll set while it lists it. */
    sweep->area = &(struct root_area){.kind = SCAN_MAPPING, .name = "kernel memory"};
    if (sweep->is_first && target->methods->kernel_words)
        target->methods->kernel_words(target, visit_word, sweep);
    sweep->area = NULL;
}

static void clear_freed(struct sweep *sweep)
{
    struct scan *scan = sweep->scan;
    for (size_t word = 0; word <= scan->blocks.count / 64; word++) {
        for (uint64_t gone = ~(scan->is_marked[word] | sweep->is_listed[word]); gone;
             gone &= gone - 1) {
            size_t id = 64 * word + (size_t)__builtin_ctzl(gone);
            if (id && id <= scan->blocks.count)
                mark_hold(scan, (uint32_t)id, 0);
        }
    }
}

static void make_pass(struct sweep *sweep)
{
    struct scan *scan = sweep->scan;
    memset(sweep->is_listed, 0, (scan->blocks.count / 64 + 1) * sizeof(uint64_t));
    sweep->pointers_found = sweep->disguises_found = 0;
    scan->window.is_scattered = true;
    roots_find(&scan->roots);
    scan->window.is_scattered = false;
    scan->heap->walk(scan->heap, &(struct heap_visitor){visit_block, visit_other, sweep});
    read_blocks(sweep);
    read_outside_memory(sweep);
    clear_freed(sweep);
    scan->window.is_scattered = true;
    mark_drain(scan, visit_cleared, sweep);
    scan->passes++;
}

static bool is_settled(struct scan *scan)
{
    uint64_t open = !scan->is_of_interest;
    for (size_t word = 0; !open && word <= scan->blocks.count / 64; word++)
        open = scan->is_of_interest[word] & ~scan->is_marked[word];
    if (!open) {
        for (uint32_t id = 1; id <= scan->blocks.count; id++)
            if (!scan_is_marked(scan, id))
                mark_hold(scan, id, 0);
        mark_drain(scan, NULL, NULL);
    }
    return scan->marked_count == scan->blocks.count;
}

void sweep_confirm(struct scan *scan)
{
    struct target *target = scan->target;
    if ((scan->is_confirmed = is_settled(scan)))
        return;
    struct sweep sweep = {scan, .filter = bits_new(target->scratch, FILTER_BITS),
                          .is_listed = bits_new(target->scratch, scan->blocks.count),
                          .is_first = true};
    if (!scan_is_sound(scan))
        return;
    build_filter(&sweep);
    uint32_t quiet = 0, undisguised = 0;
    while (!scan->is_confirmed && (sweep.is_first || !scan->must_hurry) &&
           target->methods->refresh(target)) {
        sweep.looks_for_disguises = undisguised < QUIET_PASSES_FOR_DISGUISES;
        make_pass(&sweep);
        if (!scan_is_sound(scan))
            return;
        sweep.is_first = false;
        quiet = sweep.pointers_found || sweep.disguises_found ? 0 : quiet + 1;
        undisguised = sweep.disguises_found ? 0 : undisguised + 1;
        scan->is_confirmed = is_settled(scan) || quiet == QUIET_PASSES ||
                             scan->passes == MOST_PASSES || !target->methods->has_run(target);
    }
}
