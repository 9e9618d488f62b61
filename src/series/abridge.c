#include "series/abridge.h"

#include <inttypes.h>
#include <stdio.h>

#include "profile/profile.h"
#include "util/cursor.h"
#include "util/map.h"

enum { LEAST_BYTES = 200 << 10 };

struct abridger {
    uint64_t slight_bytes; /* A row that allocated fewer may go. */
    uint64_t rows, objects, bytes;
    double variances[2];
    struct map named_frames;
    VECTOR(char) kept;
};

/* With its newline. */
static struct cursor take_line(struct cursor *text)
{
    const char *start = text->at;
    cursor_until(text, '\n');
    return (struct cursor){start, text->at};
}

/* What follows `key`; empty if that is not there. */
static struct cursor after(struct cursor text, const char *key)
{
    const char *found = memmem(text.at, cursor_size(text), key, strlen(key));
    return (struct cursor){found ? found + strlen(key) : text.end, text.end};
}

static bool starts_with(struct cursor text, const char *start)
{
    return cursor_take(&text, start);
}

/* Reads "[objects: bytes]". */
static bool read_allocated(struct cursor line, uint64_t *objects, uint64_t *bytes)
{
    line = after(line, "[");
    return cursor_unsigned(&line, objects) && cursor_take(&line, ": ") &&
           cursor_unsigned(&line, bytes);
}

/* `entry` is a row with the records that describe it. */
static bool sum_if_slight(struct abridger *abridger, struct cursor entry)
{
    const struct cursor row = take_line(&entry), site = take_line(&entry);
    uint64_t objects, bytes;
    if (!starts_with(row, "0: 0 [") || !cursor_done(entry) ||
        !read_allocated(row, &objects, &bytes) || bytes >= abridger->slight_bytes ||
        !cursor_done(after(site, " peak=")) || !cursor_done(after(site, " kind=")))
        return false;
    abridger->rows++;
    abridger->objects += objects;
    abridger->bytes += bytes;
    struct cursor variances = after(site, " variance=0,0");
    double variance;
    for (int i = 0; i < 2 && cursor_take(&variances, ",") && cursor_real(&variances, &variance);
         i++)
        abridger->variances[i] += variance;
    return true;
}

static void note_frames(struct abridger *abridger, struct cursor entry)
{
    uint64_t level, id;
    while (!cursor_done(entry = after(entry, " python=")))
        while (cursor_unsigned(&entry, &level) && cursor_take(&entry, ":") &&
               cursor_unsigned(&entry, &id)) {
            *map_at(&abridger->named_frames, id) = true;
            cursor_take(&entry, ",");
        }
}

/* Keeps what is not slight, up to the blank line before the memory map. */
static void take_rows(struct abridger *abridger, struct cursor *text)
{
    while (!cursor_done(*text) && *text->at != '\n') {
        struct cursor entry = take_line(text);
        while (starts_with(*text, "#"))
            entry.end = take_line(text).end;
        if (sum_if_slight(abridger, entry))
            continue;
        note_frames(abridger, entry);
        vector_append(&abridger->kept, entry.at, cursor_size(entry));
    }
}

static void write_head(const struct abridger *abridger, struct cursor head, FILE *stream)
{
    while (!cursor_done(head)) {
        struct cursor line = take_line(&head), rest = line;
        uint64_t id;
        if (!cursor_take(&rest, "# python_frame id=") || !cursor_unsigned(&rest, &id) ||
            map_get(&abridger->named_frames, id))
            fwrite(line.at, 1, cursor_size(line), stream);
    }
}

bool abridge_snapshot(struct source_snapshot *snapshot)
{
    char *const whole = snapshot->text;
    struct cursor text = {whole, whole + snapshot->size}, head = take_line(&text);
    uint64_t objects, bytes;
    if (snapshot->size < LEAST_BYTES || !read_allocated(head, &objects, &bytes))
        return false;
    while (starts_with(text, "#"))
        head.end = take_line(&text).end;
    struct abridger abridger = {.slight_bytes = bytes / SNAPSHOT_SLIGHT_SHARE};
    note_frames(&abridger, head);
    take_rows(&abridger, &text);

    FILE *stream = open_memstream(&snapshot->text, &snapshot->size);
    if (!stream)
        memory_exhausted();
    write_head(&abridger, head, stream);
    if (abridger.kept.count)
        fwrite(abridger.kept.items, 1, abridger.kept.count, stream);
    if (abridger.rows)
        fprintf(stream,
                "0: 0 [%" PRIu64 ": %" PRIu64 "] @ 0x1\n# site rows=%" PRIu64
                " variance=0,0,%.0f,%.0f\n",
                abridger.objects, abridger.bytes, abridger.rows, abridger.variances[0],
                abridger.variances[1]);
    fwrite(text.at, 1, cursor_size(text), stream);
    if (fclose(stream) != 0)
        memory_exhausted();
    free(whole);
    map_free(&abridger.named_frames);
    vector_free(&abridger.kept);
    return true;
}
