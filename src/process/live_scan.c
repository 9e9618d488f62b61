#include "process/live_scan.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/memory.h"
#include "util/vector.h"

/* A result is replaced in place, which takes a moment. */
enum { MOST_TRIES = 20, PAUSE_MICROSECONDS = 2000 };

static VECTOR(struct withheld {
    uint64_t published_checksum;
    struct scan_result *whole;
}) withheld;

static struct scan_result *copy_of(const struct scan_result *result)
{
    const size_t size = scan_record_size(result);
    return memcpy(memory_resize(NULL, size, 1), result, size);
}

void live_scan_withhold_contents(struct scan_result *result)
{
    struct scan_result *whole = copy_of(result);
    const char *rest = (const char *)scan_record_modules(result);
    memmove(scan_record_contents(result), rest,
            (const char *)result + scan_record_size(result) - rest);
    result->content_count = 0;
    result->checksum = scan_record_checksum(result);
    vector_push(&withheld, {result->checksum, whole});
}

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
        for (size_t j = 0; j < withheld.count; j++)
            if (withheld.items[j].published_checksum == head.checksum)
                return copy_of(withheld.items[j].whole);
        size_t size = scan_record_size(&head);
        struct scan_result *result = size ? memory_resize(NULL, size, 1) : NULL;
        if (result && pread(file, result, size, (off_t)state->result_offset) == (ssize_t)size &&
            scan_record_is_sound(result, size))
            return result;
        free(result);
    }
    return NULL;
}
