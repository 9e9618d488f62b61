#include "shim/python/frames.h"

#include "shim/python/interpreter.h"
#include "shim/python/line_table.h"
#include "shim/stack/script_names.h"

enum {
    LONGEST_GROUP = 1 << 16, /* ends a circle of half-made frames */
    LARGEST_LINE_TABLE = 1 << 26,
    MOST_THREADS = 1 << 14,
    LARGEST_DESCRIPTOR = 2048, /* of a thread, up to its list of robust mutexes */
    CODE_UNIT = 2,
    REFERENCE_TAGS = 3,
};

static inline uint64_t member(struct frames *frames, uintptr_t object, size_t offset, size_t size)
{
    return memory_member(&frames->memory, object, offset, size);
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
static bool start_at(struct frames *frames, uintptr_t state)
{
    const struct layout *layout = interpreter.layout;
    frames->frame = word(frames, state, layout->thread_frame);
    if (layout->cframe_previous && !interpreter.is_finalizing()) {
        frames->cframe = frames->frame;
        frames->frame = word(frames, frames->cframe, layout->cframe_frame);
    }
    return frames->frame && !interpreter.is_finalizing();
}

/* A state has its thread's pthread_t, which is the address of libc's descriptor. */
static bool start_if_of(struct frames *frames, uintptr_t state, const struct sleeper *sleeper)
{
    return sleeper->descriptor - word(frames, state, interpreter.layout->thread_id) <
               LARGEST_DESCRIPTOR &&
           start_at(frames, state);
}

static bool find_sleeper(struct frames *frames, struct sleeper *sleeper)
{
    const struct layout *layout = interpreter.layout;
    if (sleeper->state && start_if_of(frames, sleeper->state, sleeper))
        return true;
    /* From 3.11 on the main interpreter's state is static, and so always safe to read. */
    void *main = interpreter.main_state();
    uintptr_t state = layout->first_thread || !main
                          ? word(frames, (uintptr_t)main, layout->first_thread)
                          : (uintptr_t)interpreter.first_thread(main);
    for (int i = 0; state && i < MOST_THREADS; i++) {
        if (start_if_of(frames, state, sleeper)) {
            sleeper->state = state;
            return true;
        }
        state = word(frames, state, layout->thread_next);
    }
    return false;
}

bool frames_open(struct frames *frames, enum memory_care care, struct sleeper *sleeper)
{
    frames->frame = frames->cframe = 0;
    frames->has_gaps = false;
    memory_open(&frames->memory, care);
    return !interpreter.is_finalizing() &&
           (sleeper ? find_sleeper(frames, sleeper)
                    : start_at(frames, (uintptr_t)interpreter.this_thread()));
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
static struct script_names_text read_text(struct frames *frames, uintptr_t text,
                                          enum memory_use use)
{
    enum { WIDTH = 7, COMPACT = 8, ASCII = 16 };
    static const struct script_names_text UNKNOWN = {"?", 1, 1};
    const struct layout *layout = interpreter.layout;
    if (!has_type(frames, text, interpreter.text_type))
        return UNKNOWN;
    uint32_t state = (uint32_t)integer(frames, text, layout->text_state) >> layout->text_kind_bit;
    size_t length = word(frames, text, layout->text_length), width = state & WIDTH;
    uintptr_t data = text + (state & ASCII ? layout->text_ascii_data : layout->text_data);
    length = length < RECORD_SCRIPT_TEXT_SIZE ? length : RECORD_SCRIPT_TEXT_SIZE;
    if (!(state & COMPACT) || (width != 1 && width != 2 && width != 4))
        return UNKNOWN;
    const void *characters = memory_read(&frames->memory, data, length * width, use);
    return characters ? (struct script_names_text){characters, length, width} : UNKNOWN;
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
    uintptr_t bytes = word(frames, code, layout->code_line_table);
    if (!has_type(frames, bytes, interpreter.bytes_type))
        return 0;
    size_t size = word(frames, bytes, layout->bytes_size);
    const uint8_t *at =
        size <= LARGEST_LINE_TABLE
            ? memory_read(&frames->memory, bytes + layout->bytes_data, size, MEMORY_LINES)
            : NULL;
    if (!at)
        return 0;
    struct line_table table = {at, at + size, integer(frames, code, layout->code_first_line)};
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
    struct script_names_text function =
        read_text(frames, word(frames, code, layout->code_name), MEMORY_FUNCTION);
    struct script_names_text file =
        read_text(frames, word(frames, code, layout->code_file), MEMORY_FILE);
    uint32_t id = script_names_add_frame(&function, &file, read_line(frames, code, position));
    frames->has_gaps |= !id;
    return id;
}

INLINING uint64_t frames_hash(uint64_t key, unsigned most_named, unsigned most)
{
    struct frames frames;
    if (!frames_open(&frames, MEMORY_DIRECT, NULL))
        return key;
    for (; frames.frame && most_named && most; most--) {
        const uint32_t id = frames_take(&frames);
        most_named -= id != 0;
        key = key_mix(key, id);
    }
    return key;
}
