#include "process/live_scan.h"

#include <stdlib.h>
#include <unistd.h>

#include "util/memory.h"

/* A result is replaced in place, which takes a moment. */
enum { MOST_TRIES = 20, PAUSE_MICROSECONDS = 2000 };

struct live_scan live_scan_state(int file)
{
    struct live_scan state;
    bool is_read =
        pread(file, &state, sizeof(state), offsetof(struct live_header, scan)) == sizeof(state);
    return is_read ? state : (struct live_scan){0};
}

struct scan_result *live_scan_read(int file, const struct live_scan *state)
{
    struct scan_result head;
    for (int i = 0; i < MOST_TRIES && state->number; i++, usleep(PAUSE_MICROSECONDS)) {
        if (pread(file, &head, sizeof(head), (off_t)state->result_offset) != sizeof(head))
            break;
        size_t size = scan_record_size(&head);
        struct scan_result *result = size ? memory_resize(NULL, size, 1) : NULL;
        if (result && pread(file, result, size, (off_t)state->result_offset) == (ssize_t)size &&
            scan_record_is_sound(result, size))
            return result;
        free(result);
    }
    return NULL;
}
