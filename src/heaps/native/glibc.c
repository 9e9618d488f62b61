/* glibc's malloc, from 2.28 to 2.43.
 *
 * The arenas form a ring that begins among libc's variables. The main one's heap ends with its top
 * chunk; each other has a chain of heaps, aligned to 64 MiB. A heap is a row of chunks, each with
 * its size in the word before its block. Chunks in a fastbin or a thread's cache look used, so
 * those lists are read first. A large block is mapped by itself, and listed nowhere. */
#include "heaps/native/finders.h"
#include "heaps/native/regions.h"

enum { HEADER = 16, SMALLEST_CHUNK = 32, PREVIOUS_IN_USE = 1, IS_MAPPED = 2, FLAGS = 7 };
/* In an arena, counted from its `top`. */
enum { BINS = 16, BIN_COUNT = 127, NEXT = 2064, SYSTEM_MEMORY = 2088, ARENA_END = 2104 };
/* Before `top` are a lock, flags and, until 2.43, the fastbins. */
enum { TOP_WITH_FASTBINS = 96, TOP_WITHOUT = 8, FASTBINS = 10, NOT_CONTIGUOUS = 2 };
enum { HEAP_ALIGNMENT = 64 << 20, MOST_ARENAS = 1 << 14, MOST_HEAPS = 1 << 16 };
enum { SMALL_CACHE_BINS = 64, LONGEST_CACHE_LIST = 1 << 16 };
enum { CHECKPOINTS = 8, MOST_RETRIES = 64 };

static const char DAMAGED[] =
    "a chunk's header is damaged, so glibc's heap could not be walked to its end";
static const char INCOMPLETE[] = "the heaps found do not add up to glibc's own total";

static size_t chunk_size(struct native_heap *heap, uintptr_t chunk)
{
    return word_at(heap, chunk + 8) & ~(uintptr_t)FLAGS;
}

/* How far into an arena its `top` lies, if `place` is the main one's `next`; or else 0. */
static size_t top_offset(struct native_heap *heap, uintptr_t place, uintptr_t next)
{
    static const size_t OFFSETS[] = {TOP_WITH_FASTBINS, TOP_WITHOUT};
    for (size_t i = 0; i < 2; i++) {
        uintptr_t arena = next;
        for (int step = 0;
             step < MOST_ARENAS && arena > HEAP_ALIGNMENT && arena % HEAP_ALIGNMENT - 32 <= 32;
             step++)
            arena = word_at(heap, arena + OFFSETS[i] + NEXT);
        if (arena == place - NEXT - OFFSETS[i])
            return OFFSETS[i];
    }
    return 0;
}

/* An empty bin points to itself twice. */
static bool is_main_arenas_next(struct native_heap *heap, uintptr_t place, uintptr_t next)
{
    if (!top_offset(heap, place, next))
        return false;
    for (uintptr_t i = 0, bin = place - NEXT + BINS; i < BIN_COUNT; i++, bin += 16)
        if (word_at(heap, bin) == bin - HEADER && word_at(heap, bin + 8) == bin - HEADER)
            return true;
    return false;
}

/* Since 2.32 a link is hidden by its own address. Taken the wrong way, it points to nothing. */
static uintptr_t next_cached(struct native_heap *heap, uintptr_t block)
{
    const uintptr_t link = word_at(heap, block), revealed = link ^ block >> 12;
    if (!link || !revealed)
        return 0;
    const size_t size = chunk_size(heap, block - HEADER);
    const bool is_plain =
        link % HEADER == 0 &&
        (revealed % HEADER || !regions_is_writable(heap, revealed) ||
         (chunk_size(heap, revealed - HEADER) != size && chunk_size(heap, revealed) != size &&
          (chunk_size(heap, link - HEADER) == size || chunk_size(heap, link) == size)));
    return is_plain ? link : revealed;
}

/* `distance` leads from a link to its block. A `size` of 0 is any. False if the list is broken. */
static bool read_list(struct native_heap *heap, uintptr_t link, size_t distance, size_t size,
                      size_t most)
{
    for (uintptr_t count = 0, marker = 0; link; link = next_cached(heap, link + distance)) {
        const size_t found = chunk_size(heap, link + distance - HEADER);
        if (link % HEADER || link == marker || count == most || found < SMALLEST_CHUNK ||
            (size && found != size))
            return false;
        regions_add_freed(heap, link + distance);
        /* A loop comes back to a link that was remembered at a power of two. */
        count++;
        marker = count & (count - 1) ? marker : link;
    }
    return true;
}

enum cache_match { NO_CACHE, EMPTY_CACHE, USED_CACHE };

/* A thread's cache is a count for each list, and then their heads. */
static enum cache_match read_cache(struct native_heap *heap, uintptr_t block)
{
    static const struct {
        size_t chunk_size, count_size, lists;
    } LAYOUTS[] = {{0x250, 1, 64}, {0x290, 2, 64}, {0x300, 2, 76}};
    size_t layout = 0;
    while (layout < 3 && chunk_size(heap, block - HEADER) - LAYOUTS[layout].chunk_size > HEADER)
        layout++;
    if (layout == 3)
        return NO_CACHE;
    const size_t count_size = LAYOUTS[layout].count_size, lists = LAYOUTS[layout].lists;
    const size_t before = heap->freed.count;
    size_t sound = 0, broken = 0;
    for (size_t i = 0; i < lists; i++) {
        const uintptr_t head = word_at(heap, block + count_size * lists + 8 * i);
        const size_t size = i < SMALL_CACHE_BINS ? SMALLEST_CHUNK + HEADER * i : 0;
        const uint8_t count = *peek_at(&heap->peek, block + count_size * i);
        /* Before 2.42 a count is a list's length, and since then the room that is left in it. */
        if (lists == SMALL_CACHE_BINS && !head != !count)
            broken++;
        else if (head)
            ++*(read_list(heap, head, 0, size, LONGEST_CACHE_LIST) ? &sound : &broken);
    }
    /* A running thread may change a few lists under our eyes. */
    if (!broken || (sound && heap->target->methods->has_run(heap->target)))
        return sound ? USED_CACHE : EMPTY_CACHE;
    heap->freed.count = before;
    return NO_CACHE;
}

static void read_caches(struct native_heap *heap)
{
    for (size_t i = 0; i < heap->threads.count; i++) {
        const struct span locals = regions_thread_locals(heap, i);
        uintptr_t cache = 0;
        enum cache_match best = NO_CACHE;
        for (uintptr_t place = locals.end; place > locals.start && best != USED_CACHE; place -= 8) {
            const uintptr_t block = word_at(heap, place - 8);
            const enum cache_match match =
                block && block % HEADER == 0 ? read_cache(heap, block) : NO_CACHE;
            cache = match > best ? block : cache;
            best = match > best ? match : best;
        }
        if (cache)
            SCRATCH_PUSH(heap->target->scratch, &heap->unlisted, {cache});
    }
}

static bool add_heap(struct native_heap *heap, struct span span, uintptr_t first)
{
    return regions_add(
        heap, (struct region){span, REGION_CHUNKS, .blocks = {(first + 15) & -16UL, span.end}});
}

/* Returns where the heap starts. `fields` is the address of the arena's `top`. */
static uintptr_t add_main_heap(struct native_heap *heap, uintptr_t arena, uintptr_t fields)
{
    const uintptr_t top = word_at(heap, fields), size = word_at(heap, fields + SYSTEM_MEMORY);
    const uintptr_t end = top + chunk_size(heap, top), start = end - size;
    if (word_at(heap, arena) >> 32 & NOT_CONTIGUOUS)
        regions_fail(heap, "glibc's main heap is in several pieces, since its break was blocked");
    else if (size && (end % REGIONS_PAGE || !add_heap(heap, (struct span){start, end}, start)))
        regions_fail(heap, INCOMPLETE);
    return size ? start : 0;
}

/* A heap begins with its arena, the heap before it and its size. */
static void add_heaps(struct native_heap *heap, uintptr_t arena, uintptr_t fields)
{
    uint64_t total = 0;
    uintptr_t start = word_at(heap, fields) & -(uintptr_t)HEAP_ALIGNMENT;
    for (int count = 0; start && count < MOST_HEAPS && word_at(heap, start) == arena; count++) {
        const uintptr_t previous = word_at(heap, start + 8), size = word_at(heap, start + 16);
        if (size > HEAP_ALIGNMENT || previous == start)
            break;
        if (add_heap(heap, (struct span){start, start + size},
                     previous ? start + arena % HEAP_ALIGNMENT : fields + ARENA_END))
            total += size;
        start = previous;
    }
    if (total != word_at(heap, fields + SYSTEM_MEMORY))
        regions_doubt(heap, INCOMPLETE);
}

/* memalign leaves the first header, and writes another before the block. */
static uintptr_t block_of_mapped(struct native_heap *heap, struct span chunk)
{
    for (uintptr_t alignment = 2 * HEADER; alignment < span_size(chunk); alignment *= 2) {
        const uintptr_t first = (chunk.start + HEADER + alignment - 1) & -alignment;
        for (uintptr_t block = first; block <= first + alignment; block += alignment) {
            const uintptr_t lead = block - HEADER - chunk.start;
            if (block < chunk.end && word_at(heap, block - HEADER) == lead &&
                (word_at(heap, block - 8) & ~(uintptr_t)HEADER) ==
                    (((span_size(chunk) - lead) & ~(uintptr_t)HEADER) | IS_MAPPED))
                return block;
        }
    }
    return chunk.start + HEADER;
}

static uint64_t add_mapped_in(struct native_heap *heap, struct span rest, uint64_t largest)
{
    uint64_t total = 0;
    for (struct window_piece piece; window_next(&heap->window, &rest, &piece);) {
        rest.start = (piece.address | (REGIONS_PAGE - 1)) + 1;
        if (piece.address % REGIONS_PAGE || piece.count < 2 || piece.words[0] ||
            (piece.words[1] & FLAGS) != IS_MAPPED)
            continue;
        /* 2.43 leaves the header out of the size. */
        const uintptr_t size = (piece.words[1] & -16UL) + (piece.words[1] & HEADER);
        const struct span chunk = {piece.address, piece.address + size};
        if (size % REGIONS_PAGE || size > largest || span_is_empty(chunk) || chunk.end > rest.end)
            continue;
        const struct span block = {block_of_mapped(heap, chunk), chunk.end};
        if (regions_add(heap, (struct region){chunk, REGION_SLAB, block, span_size(block)}))
            total += size;
        rest.start = chunk.end;
    }
    return total;
}

static uint64_t add_mapped_chunks(struct native_heap *heap, uint64_t largest)
{
    struct target *target = heap->target;
    span_set anonymous = {0}, known = {0};
    for (size_t i = 0; i < target->mappings.count; i++) {
        const struct target_mapping *mapping = &target->mappings.items[i];
        if (!mapping->inode && !mapping->is_shared && strcmp(mapping->path, "[stack]") != 0)
            span_set_add(target->scratch, &anonymous, mapping->span);
    }
    for (size_t i = 0; i < heap->regions.count; i++)
        span_set_add(target->scratch, &known, heap->regions.items[i].span);
    span_set_normalize(&anonymous);
    span_set_normalize(&known);
    uint64_t total = 0;
    for (size_t i = 0; i < anonymous.count; i++)
        for (struct span rest = anonymous.items[i], part;
             span_set_next_outside(&known, &rest, &part);)
            total += add_mapped_in(heap, part, largest);
    return total;
}

/* Other data can pass for a header, as it does in a JVM's heap. Those that claim more than glibc's
 * total were never added, and one more is found out by the difference. */
static bool drop_mapped(struct native_heap *heap, size_t first, uint64_t size)
{
    size_t found = 0, count = 0;
    for (size_t i = first; i < heap->regions.count; i++)
        if (span_size(heap->regions.items[i].span) == size) {
            found = i;
            count++;
        }
    if (count == 1)
        heap->regions.items[found] = heap->regions.items[--heap->regions.count];
    return count == 1;
}

/* malloc's parameters lie near the arena. They end with the mapped bytes, the most that there have
 * been, and the start of the main heap. */
static void add_and_check_mapped(struct native_heap *heap, uintptr_t arena, uintptr_t start)
{
    enum { NEAR = 16 << 10, MOST_CANDIDATES = 8 };
    uint64_t totals[MOST_CANDIDATES], largest = 0;
    size_t count = 0;
    for (uintptr_t place = arena - NEAR; start && place < arena + NEAR && count < MOST_CANDIDATES;
         place += 8) {
        const uint64_t mapped = word_at(heap, place - 16), most = word_at(heap, place - 8);
        if (word_at(heap, place) != start || (mapped | most) % REGIONS_PAGE || mapped > most)
            continue;
        totals[count++] = mapped;
        largest = mapped > largest ? mapped : largest;
    }
    const size_t first = heap->regions.count;
    const uint64_t total = add_mapped_chunks(heap, count ? largest : UINT64_MAX);
    for (size_t i = 0; i < count; i++)
        if (totals[i] == total || drop_mapped(heap, first, total - totals[i]))
            return;
    if (count)
        regions_doubt(heap, "the mapped blocks found do not add up to glibc's own total");
}

void finders_glibc(struct native_heap *heap)
{
    const uintptr_t place = regions_find_anchor(heap, 0, is_main_arenas_next);
    const size_t offset = place ? top_offset(heap, place, word_at(heap, place)) : 0;
    if (!offset)
        return;
    const uintptr_t main_arena = place - NEXT - offset;
    regions_add(heap, (struct region){{main_arena, main_arena + offset + ARENA_END},
                                      .kind = REGION_METADATA});
    const uintptr_t start = add_main_heap(heap, main_arena, main_arena + offset);
    uintptr_t arena = main_arena;
    for (int count = 0; count < MOST_ARENAS && (!count || arena != main_arena); count++) {
        if (count)
            add_heaps(heap, arena, arena + offset);
        for (size_t i = 0; offset == TOP_WITH_FASTBINS && i < FASTBINS; i++)
            if (!read_list(heap, word_at(heap, arena + 16 + 8 * i), HEADER,
                           SMALLEST_CHUNK + HEADER * i, SIZE_MAX))
                regions_doubt(heap, "one of glibc's lists of free chunks is damaged");
        arena = word_at(heap, arena + offset + NEXT);
    }
    read_caches(heap);
    add_and_check_mapped(heap, main_arena, start);
    heap->heap.has_chunk_pointers = start;
}

enum step { STEP_USED, STEP_FREE, STEP_LAST, STEP_BAD };

/* A heap ends with the top chunk, or, once it is full, with a fence and a header of size 0. */
static enum step read_chunk(struct native_heap *heap, uintptr_t chunk, uintptr_t end, size_t *size)
{
    const uintptr_t header = word_at(heap, chunk + 8);
    *size = header & ~(uintptr_t)FLAGS;
    if (header & IS_MAPPED || *size % HEADER || !*size || *size > end - chunk)
        return STEP_BAD;
    if (*size >= end - chunk - HEADER)
        return STEP_LAST;
    const uintptr_t next = word_at(heap, chunk + *size + 8);
    if (*size < SMALLEST_CHUNK || next < HEADER)
        return STEP_BAD;
    if (next & PREVIOUS_IN_USE)
        return STEP_USED;
    return word_at(heap, chunk + *size) == *size ? STEP_FREE : STEP_BAD;
}

/* A running process may merge or split the chunk that we stand on. The walk then goes back, further
 * each time, and reads afresh. Checkpoint i is taken at every 8^i-th chunk. */
uintptr_t finders_walk_chunks(struct native_heap *heap, const struct region *region)
{
    uintptr_t checkpoints[CHECKPOINTS], done = region->blocks.start, stuck = 0;
    for (size_t i = 0; i < CHECKPOINTS; i++)
        checkpoints[i] = done;
    uintptr_t chunk = done;
    for (size_t count = 1, retries = 0, size; chunk + HEADER < region->span.end; count++) {
        const enum step step = read_chunk(heap, chunk, region->span.end, &size);
        if (step == STEP_BAD) {
            retries = done > stuck ? 1 : retries + 1;
            stuck = done;
            if (retries > MOST_RETRIES || !heap->target->methods->has_run(heap->target))
                break;
            /* The top chunk of a heap that has grown or shrunk since it was measured. */
            if (size && (chunk + size) % REGIONS_PAGE == 0 && size < HEAP_ALIGNMENT &&
                size > region->span.end - chunk)
                return region->span.end;
            peek_forget(&heap->peek);
            chunk = retries / 2 < CHECKPOINTS ? checkpoints[retries / 2] : region->blocks.start;
            continue;
        }
        if (chunk >= done) {
            if (step == STEP_USED)
                regions_visit_block(heap, (struct span){chunk + HEADER, chunk + size + 8});
            else
                regions_count_free(heap, (struct span){chunk, chunk + size});
            for (size_t i = 0; i < CHECKPOINTS && count % (1UL << 3 * i) == 0; i++)
                checkpoints[i] = chunk;
            done = chunk + size;
        }
        if (step == STEP_LAST)
            return region->span.end;
        chunk += size;
    }
    /* glibc puts two bare headers before memory that someone else took with sbrk. */
    const bool is_fence =
        chunk_size(heap, done) == HEADER && chunk_size(heap, done + HEADER) == HEADER;
    regions_fail(heap, is_fence ? "the program has moved the break itself, so glibc's heap could "
                                  "not be walked to its end"
                                : DAMAGED);
    return done + 8;
}
