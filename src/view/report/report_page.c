#include "view/report/report_page.h"

#include <string.h>

#include "util/memory.h"

/* In JSON a "<" can only stand inside a string. Without one, nothing ends the script element. */
static int write_piece(const char *piece, size_t size, void *stream)
{
    for (const char *end = piece + size, *found; piece < end; piece = found + 1) {
        found = memchr(piece, '<', end - piece);
        fwrite_unlocked(piece, 1, (found ?: end) - piece, stream);
        if (!found)
            break;
        fputs("\\u003c", stream);
    }
    return 0;
}

void report_page_write_json(json_t *document, FILE *stream)
{
    if (json_dump_callback(document, write_piece, stream, JSON_COMPACT | JSON_REAL_PRECISION(15)))
        memory_exhausted();
    json_decref(document);
}
