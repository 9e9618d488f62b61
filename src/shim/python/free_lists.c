#include "shim/python/free_lists.h"

#include "shim/base/os.h"
#include "shim/base/run.h"
#include "shim/python/interpreter.h"

#include <string.h>

enum {
    LONGEST_LIST = 2000,
    CLOSED = 1 << 20, /* what is added to a count */
    FIRST_WITH_STRUCTURE = 13,
    FARTHEST_STRUCTURE = 32 << 10,
    EAGER_TICKS = 256,
    RARE_CHANCE = 256,
    LARGEST_TYPE = 512,
    TYPE_IS_READY = 1 << 12,
};

#define AT(type, base, offset) (*(type *)((uintptr_t)(base) + (offset)))

size_t free_lists_dict_size = SIZE_MAX;
static bool is_located, is_closed;
static uintptr_t shift; /* of the layout's offsets, in the state that has the lists */
static uint64_t ticks, chances;

/* The interpreter's state, or the thread's in a free-threaded build; or 0. */
static uintptr_t owner_of_lists(const void *thread)
{
    const struct layout *layout = interpreter.layout;
    return !thread || layout->is_free_threaded ? (uintptr_t)thread
                                               : AT(uintptr_t, thread, layout->thread_interpreter);
}

static uintptr_t element(uintptr_t lists, struct layout_array array, uint32_t index)
{
    return lists + array.first + (uintptr_t)index * array.stride;
}

static bool is_tuple(uintptr_t object, size_t length)
{
    const uintptr_t type = object + interpreter.layout->object_type, size = type + sizeof type;
    return object % sizeof object == 0 && os_is_readable(type) && os_is_readable(size) &&
           AT(uintptr_t, type, 0) == interpreter.tuple_type && AT(size_t, size, 0) == length;
}

/* There is a list for each length of tuple, which is a pattern that nothing else has. */
static bool has_tuple_lists(uintptr_t lists)
{
    const struct layout *layout = interpreter.layout;
    unsigned in_use = 0;
    for (uint32_t i = 0; i < layout->tuple_heads.length; i++) {
        const uint32_t count = AT(uint32_t, element(lists, layout->tuple_counts, i), 0);
        const uintptr_t head = AT(uintptr_t, element(lists, layout->tuple_heads, i), 0);
        if (count > LONGEST_LIST || !count != !head || (head && !is_tuple(head, i + 1)))
            return false;
        in_use += count > 0;
    }
    return in_use > 1;
}

/* Nothing is written to the lists until they have been seen. */
static bool locate(uintptr_t owner)
{
    const struct layout *layout = interpreter.layout;
    const uintptr_t farthest = layout->minor >= FIRST_WITH_STRUCTURE ? FARTHEST_STRUCTURE : 0;
    uintptr_t page = 0;
    for (shift = 0; shift <= farthest; shift += sizeof shift) {
        uintptr_t end = element(owner + shift, layout->tuple_counts, layout->tuple_counts.length);
        if (page != end / OS_SMALLEST_PAGE && !os_is_readable(end & -sizeof end))
            break;
        page = end / OS_SMALLEST_PAGE;
        if (has_tuple_lists(owner + shift))
            return true;
    }
    return false;
}

static void close_counts(uintptr_t owner)
{
    /* Detaching can find only the main interpreter's again. */
    if (run.record.is_attached && owner != (uintptr_t)interpreter.main_state())
        return;
    const struct layout_array counts = interpreter.layout->closed_counts;
    for (uint32_t i = 0; i < counts.length; i++) {
        uint32_t *count = &AT(uint32_t, element(owner + shift, counts, i), 0);
        if (*count <= LONGEST_LIST)
            *count += CLOSED;
    }
}

/* A race with Python can leave a count wrong by one, which only moves the list's limit. */
static void open_counts(uintptr_t owner)
{
    const struct layout_array counts = interpreter.layout->closed_counts;
    for (uint32_t i = 0; i < counts.length; i++) {
        int32_t *count = &AT(int32_t, element(owner + shift, counts, i), 0), seen = *count;
        if (seen >= CLOSED)
            __atomic_compare_exchange_n(count, &seen, seen - CLOSED, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED);
    }
}

void free_lists_tidy(void)
{
    const struct layout *layout = interpreter.layout;
    const uintptr_t owner = owner_of_lists(interpreter.running_thread());
    if (!owner || !layout->spare_keys || !__atomic_load_n(&is_closed, __ATOMIC_RELAXED))
        return;
    if (AT(uint32_t, owner + shift, layout->closed_counts.first) <= LONGEST_LIST)
        close_counts(owner);
    void **keys = &AT(void *, owner + shift, layout->spare_keys);
    for (int32_t *count = &AT(int32_t, owner + shift, layout->spare_keys_count); *count > 0;)
        (layout->minor >= FIRST_WITH_STRUCTURE ? interpreter.free_memory
                                               : interpreter.free_object)(keys[--*count]);
}

typedef void destructor(void *object);

enum { FLOAT, TUPLE, LIST, DICT, TYPES };

static struct wrapped_type {
    uintptr_t type;
    destructor *real;
    uintptr_t copy[LARGEST_TYPE / sizeof(uintptr_t)]; /* which has the real destructor */
} types[TYPES];

/* A destructor guards against deep recursion only if it is the one that the object's type names.
 * So a subclass that has inherited ours gets the real one back. */
static inline void destroy(struct wrapped_type *wrapped, destructor *wrapper, void *object)
{
    const struct layout *layout = interpreter.layout;
    uintptr_t *type = &AT(uintptr_t, object, layout->object_type);
    if (*type == wrapped->type)
        *type = (uintptr_t)wrapped->copy;
    else if (AT(destructor *, *type, layout->type_dealloc) == wrapper)
        AT(destructor *, *type, layout->type_dealloc) = wrapped->real;
    wrapped->real(object);
}

/* The evaluator frees some floats without asking their type, so their count must stay raised. */
static void destroy_float(void *object)
{
    destroy(&types[FLOAT], destroy_float, object);
    free_lists_tidy();
}

static void destroy_tuple(void *object)
{
    destroy(&types[TUPLE], destroy_tuple, object);
}

static void destroy_list(void *object)
{
    destroy(&types[LIST], destroy_list, object);
}

/* A watcher is shown the dying dict, and may bring it back to life. */
static void destroy_dict(void *object)
{
    const uint16_t watchers = interpreter.layout->dict_watchers;
    if (watchers && AT(uint8_t, object, watchers))
        types[DICT].real(object);
    else
        destroy(&types[DICT], destroy_dict, object);
    free_lists_tidy();
}

static destructor *const WRAPPERS[TYPES] = {destroy_float, destroy_tuple, destroy_list,
                                            destroy_dict};

static void wrap_types(void)
{
    const struct layout *layout = interpreter.layout;
    const uintptr_t all[TYPES] = {interpreter.float_type, interpreter.tuple_type,
                                  interpreter.list_type, interpreter.dict_type};
    for (int i = 0; i < TYPES; i++) {
        destructor **slot = &AT(destructor *, all[i], layout->type_dealloc);
        if (!interpreter_has_code_at((uintptr_t)*slot) ||
            !(AT(uint64_t, all[i], layout->type_flags) & TYPE_IS_READY))
            continue;
        if (!types[i].type) {
            memcpy(types[i].copy, (const void *)all[i], layout->type_size);
            types[i].real = *slot;
            types[i].type = all[i];
        }
        __atomic_store_n(slot, WRAPPERS[i], __ATOMIC_RELEASE);
    }
}

/* The lists cannot be found until Python has dropped some tuples, or ever if the build differs from
 * its layout. So every chance is taken during some ticks of the clock, and later only few. */
static bool is_eager(void)
{
    static uint64_t last;
    const uint64_t now = os_now_coarse();
    ticks += now != last;
    last = now;
    return ticks < EAGER_TICKS;
}

bool free_lists_close(void)
{
    const struct layout *layout = interpreter.layout;
    const void *thread = interpreter.running_thread();
    if (!thread || thread != interpreter.this_thread())
        return is_closed || ticks >= EAGER_TICKS;
    const uintptr_t owner = owner_of_lists(thread);
    if (!is_located && layout->tuple_heads.length) {
        const bool goes_on = is_eager();
        if ((!goes_on && ++chances % RARE_CHANCE) || !(is_located = locate(owner)))
            return !goes_on;
    }
    __atomic_store_n(&is_closed, true, __ATOMIC_RELAXED);
    close_counts(owner);
    if (layout->type_dealloc)
        wrap_types();
    if (free_lists_dict_size == SIZE_MAX && layout->spare_keys)
        free_lists_dict_size = layout->dict_size;
    return !layout->type_dealloc || types[DICT].type || !is_eager();
}

void free_lists_open(void)
{
    const struct layout *layout = interpreter.layout;
    if (!__atomic_exchange_n(&is_closed, false, __ATOMIC_RELAXED))
        return;
    free_lists_dict_size = SIZE_MAX;
    for (int i = 0; i < TYPES; i++) {
        destructor *ours = WRAPPERS[i];
        if (types[i].type)
            __atomic_compare_exchange_n(&AT(destructor *, types[i].type, layout->type_dealloc),
                                        &ours, types[i].real, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED);
    }
    if (!layout->is_free_threaded && interpreter.main_state() && !interpreter.is_finalizing())
        open_counts((uintptr_t)interpreter.main_state());
}

void free_lists_forget(void)
{
    free_lists_dict_size = SIZE_MAX;
    is_located = is_closed = false;
    ticks = 0;
    memset(types, 0, sizeof types);
}
