/* Where each supported build of CPython keeps what a walk reads. Every number is an offset in
 * bytes, or 0 if that version has no such member. scripts/python-layout makes the rows. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { LAYOUT_CHECKS = 9 };

/* Who owns an interpreter frame. From LAYOUT_ENTRY_OWNER on, it only marks a call from C. */
enum { LAYOUT_GENERATOR_OWNER = 1, LAYOUT_ENTRY_OWNER = 3 };

/* Members that lie at even distances. */
struct layout_array {
    uint32_t first, length, stride;
};

struct layout {
    uint8_t minor;
    bool is_free_threaded;
    uint16_t object_type;
    uint16_t first_thread; /* before 3.11, in the interpreter's state */
    uint16_t thread_next, thread_interpreter, thread_id;
    uint16_t thread_frame; /* in 3.11 and 3.12, of the _PyCFrame that points to it */
    uint16_t cframe_frame, cframe_previous;
    uint16_t frame_previous, frame_code, frame_position, frame_owner, frame_is_entry;
    uint16_t code_name, code_file, code_first_line, code_line_table;
    uint16_t code_instructions, code_first_traceable;
    /* Free-threaded builds from 3.14 give each thread a copy of the instructions. */
    uint16_t frame_copy, code_copies, copies_entries;
    uint16_t bytes_size, bytes_data;
    uint16_t text_length, text_state, text_ascii_data, text_data;
    uint8_t text_kind_bit; /* in the state; `compact` and `ascii` follow its three bits */

    /* For free_lists.c. These are in the interpreter's state, or from 3.13 in a structure whose
     * place in that state changes with patch releases. */
    struct layout_array tuple_heads, tuple_counts, closed_counts;
    uint32_t spare_keys, spare_keys_count;
    uint16_t type_dealloc, type_flags, type_size, dict_size, dict_watchers;

    /* From 3.13, _PyRuntime begins with some of the same numbers: each `value` at its `place`. */
    struct {
        uint16_t place, value;
    } checks[LAYOUT_CHECKS];
};

/* The row for Python 3.`minor`, or NULL if there is none or `runtime` contradicts it. */
const struct layout *layout_find(unsigned minor, bool is_free_threaded, const char *runtime);
