#include "shim/python/frames.h"

#include "shim/base/os.h"
#include "shim/base/tuning.h"
#include "shim/python/interpreter.h"
#include "shim/python/line_table.h"
#include "shim/python/names.h"

#include <string.h>

enum {
    PAGE = 4096,             /* no system has smaller ones */
    LONGEST_GROUP = 1 << 16, /* ends a circle of half-made frames */
    LARGEST_LINE_TABLE = 1 << 26,
    CODE_UNIT = 2,
    REFERENCE_TAGS = 3,
};

static __attribute__((noinline)) bool probe(struct frames *frames, uintptr_t start, size_t size)
{
    for (uintptr_t page = start / PAGE; page <= (start + size - 1) / PAGE; page++) {
        uintptr_t *known = &frames->readable[page % FRAMES_KNOWN_PAGES];
        if (*known != page && !os_is_readable(page * PAGE))
            return false;
        *known = page;
    }
    return true;
}

static inline bool can_read(struct frames *frames, uintptr_t start, size_t size)
{
    return (intptr_t)start >= PAGE &&
           (LIKELY(!frames->is_interrupted) || probe(frames, start, size));
}

/* A member of up to 8 bytes, or 0 if it cannot be read. */
static inline uint64_t member(struct frames *frames, uintptr_t object, size_t offset, size_t size)
{
    uint64_t value = 0;
    if (object && can_read(frames, object + offset, size))
        memcpy(&value, (const void *)(object + offset), size);
    return value;
}

static inline uintptr_t word(struct frames *frames, uintptr_t object, size_t offset)
{
    return member(frames, object, offset, sizeof(uintptr_t));
}

static inline int32_t integer(struct frames *frames, uintptr_t object, size_t offset)
{
    return (int32_t)member(frames, object, offset, sizeof(int32_t));
}

static inline bool has_type(struct frames *frames, uintptr_t object, uintptr_t type)
{
    return object % sizeof(uintptr_t) == 0 &&
           word(frames, object, interpreter.layout->object_type) == type;
}

/* Finalization frees the states of threads that are still running, so it is checked for between
 * reading each pointer out of this one and following it. */
bool frames_open(struct frames *frames, bool is_interrupted)
{
    const struct layout *layout = interpreter.layout;
    *frames = (struct frames){.is_interrupted = is_interrupted};
    if (interpreter.is_finalizing())
        return false;
    frames->frame = word(frames, (uintptr_t)interpreter.this_thread(), layout->thread_frame);
    if (layout->cframe_previous && !interpreter.is_finalizing()) {
        frames->cframe = frames->frame;
        frames->frame = word(frames, frames->cframe, layout->cframe_frame);
    }
    return frames->frame && !interpreter.is_finalizing();
}

static unsigned owner_of(struct frames *frames, uintptr_t frame)
{
    return (unsigned)member(frames, frame, interpreter.layout->frame_owner, 1);
}

INLINING unsigned frames_next_group(struct frames *frames, uintptr_t *anchor)
{
    const struct layout *layout = interpreter.layout;
    *anchor = 0;
    if (!layout->frame_owner)
        return frames->frame != 0;
    unsigned count = 0;
    for (uintptr_t frame = frames->frame; frame && !*anchor && count < LONGEST_GROUP; count++) {
        if (owner_of(frames, frame) >= LAYOUT_ENTRY_OWNER) {
            *anchor = frame;
        } else if (layout->frame_is_entry && member(frames, frame, layout->frame_is_entry, 1)) {
            *anchor = frames->cframe;
            frames->cframe = word(frames, frames->cframe, layout->cframe_previous);
        }
        frame = word(frames, frame, layout->frame_previous);
    }
    return count;
}

/* An instance of a subclass of str keeps its characters elsewhere, and reads as "?". */
static struct names_text read_text(struct frames *frames, uintptr_t text)
{
    enum { WIDTH = 7, COMPACT = 8, ASCII = 16 };
    static const struct names_text UNKNOWN = {"?", 1, 1};
    const struct layout *layout = interpreter.layout;
    if (!has_type(frames, text, interpreter.text_type))
        return UNKNOWN;
    uint32_t state = (uint32_t)integer(frames, text, layout->text_state) >> layout->text_kind_bit;
    size_t length = word(frames, text, layout->text_length), width = state & WIDTH;
    uintptr_t data = text + (state & ASCII ? layout->text_ascii_data : layout->text_data);
    length = length < RECORD_PYTHON_TEXT_SIZE ? length : RECORD_PYTHON_TEXT_SIZE;
    if (!(state & COMPACT) || (width != 1 && width != 2 && width != 4) ||
        !can_read(frames, data, length * width))
        return UNKNOWN;
    return (struct names_text){(const void *)data, length, width};
}

/* In bytes from the first instruction. */
static int64_t read_position(struct frames *frames, uintptr_t frame, uintptr_t code)
{
    const struct layout *layout = interpreter.layout;
    if (!layout->code_instructions)
        return (int64_t)integer(frames, frame, layout->frame_position) *
               (layout->minor >= 10 ? CODE_UNIT : 1);
    uintptr_t first = code + layout->code_instructions;
    uint32_t copy = layout->frame_copy ? (uint32_t)integer(frames, frame, layout->frame_copy) : 0;
    if (copy)
        first = word(frames, word(frames, code, layout->code_copies),
                     layout->copies_entries + copy * sizeof first);
    return (int64_t)(word(frames, frame, layout->frame_position) - first);
}

static uint32_t read_line(struct frames *frames, uintptr_t code, int64_t position)
{
    const struct layout *layout = interpreter.layout;
    uintptr_t bytes = word(frames, code, layout->code_line_table), at = bytes + layout->bytes_data;
    if (!has_type(frames, bytes, interpreter.bytes_type))
        return 0;
    size_t size = word(frames, bytes, layout->bytes_size);
    if (size > LARGEST_LINE_TABLE || !can_read(frames, at, size))
        return 0;
    struct line_table table = {(const uint8_t *)at, (const uint8_t *)at + size,
                               integer(frames, code, layout->code_first_line)};
    return line_table_find(table, layout->minor, position);
}

/* Whether the frame has yet to begin its function's body. */
static bool is_incomplete(struct frames *frames, uintptr_t frame, uintptr_t code, int64_t position)
{
    const struct layout *layout = interpreter.layout;
    return layout->frame_owner && owner_of(frames, frame) != LAYOUT_GENERATOR_OWNER &&
           position < (int64_t)integer(frames, code, layout->code_first_traceable) * CODE_UNIT;
}

INLINING uint32_t frames_take(struct frames *frames)
{
    const struct layout *layout = interpreter.layout;
    uintptr_t frame = frames->frame;
    frames->frame = word(frames, frame, layout->frame_previous);
    if (layout->frame_owner && owner_of(frames, frame) >= LAYOUT_ENTRY_OWNER)
        return 0;
    uintptr_t code = word(frames, frame, layout->frame_code) & ~(uintptr_t)REFERENCE_TAGS;
    /* A frame that is being left may have dropped the last reference to its code. */
    if (!has_type(frames, code, interpreter.code_type) ||
        (!layout->is_free_threaded && !word(frames, code, 0)))
        return 0;
    int64_t position = read_position(frames, frame, code);
    if (is_incomplete(frames, frame, code, position))
        return 0;
    struct names_text function = read_text(frames, word(frames, code, layout->code_name));
    struct names_text file = read_text(frames, word(frames, code, layout->code_file));
    uint32_t id = names_add_frame(&function, &file, read_line(frames, code, position));
    frames->has_gaps |= !id;
    return id;
}
