#include "codec/coz/coz_record.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

#include "util/intern.h"

const char *const coz_key_names[COZ_KEY_COUNT] = {
    "time",       "selects",    "command",   "selected", "speedup", "duration", "selected-samples",
    "delay",      "paused",     "core-wait", "name",     "type",    "delta",    "arrivals",
    "departures", "difference", "in-flight", "location", "count"};

static const char *const kind_names[COZ_KIND_COUNT] = {
    "",        "startup", "experiment", "throughput-point", "latency-point",
    "runtime", "samples", "shutdown"};

/* What a spreadsheet or a terminal may have made of the tabs. */
static bool is_separator(char byte)
{
    return byte && strchr("\t ,;|\"", byte);
}

/* In any case, and with `_` for `-` as in the JSON form. */
static bool take_word(struct cursor *text, const char *word)
{
    size_t length = strlen(word);
    if (cursor_size(*text) < length)
        return false;
    for (size_t i = 0; i < length; i++)
        if ((text->at[i] == '_' ? '-' : tolower((unsigned char)text->at[i])) != word[i])
            return false;
    text->at += length;
    return true;
}

static enum coz_kind take_kind(struct cursor *text)
{
    for (int kind = COZ_STARTUP; kind < COZ_KIND_COUNT; kind++)
        if (take_word(text, kind_names[kind]))
            return kind;
    return take_word(text, "progress-point") ? COZ_THROUGHPUT : COZ_NOT_A_RECORD;
}

/* Takes a key that is followed by `ending`, or by nothing for 0. COZ_KEY_COUNT if there is none. */
static enum coz_key take_key(struct cursor *text, char ending)
{
    for (int key = 0; key < COZ_KEY_COUNT; key++) {
        struct cursor rest = *text;
        if (take_word(&rest, coz_key_names[key]) &&
            (ending ? cursor_take_byte(&rest, ending) : cursor_done(rest))) {
            *text = rest;
            return key;
        }
    }
    return COZ_KEY_COUNT;
}

static void skip_separators(struct cursor *text)
{
    while (!cursor_done(*text) && is_separator(*text->at))
        text->at++;
}

/* Without tabs, a value may hold separators: it runs up to the next key. */
static struct cursor take_untabbed_value(struct cursor *line)
{
    struct cursor value = {line->at, line->at};
    for (; !cursor_done(*line); line->at++) {
        struct cursor next = {line->at + 1, line->end};
        if (!is_separator(*line->at))
            value.end = next.at;
        else if (take_key(&next, '=') != COZ_KEY_COUNT)
            break;
    }
    return value;
}

static struct coz_record record_of_fields(struct cursor line)
{
    skip_separators(&line);
    bool has_tabs = memchr(line.at, '\t', cursor_size(line)), has_field = false;
    struct coz_record record = {.kind = take_kind(&line)};
    if (!record.kind || cursor_done(line) || !is_separator(*line.at))
        return (struct coz_record){0};
    for (skip_separators(&line); !cursor_done(line); skip_separators(&line)) {
        bool is_quoted = line.at[-1] == '"';
        enum coz_key key = take_key(&line, '=');
        struct cursor value =
            cursor_trim(has_tabs ? cursor_until(&line, '\t') : take_untabbed_value(&line));
        if (is_quoted)
            cursor_drop_suffix(&value, "\"");
        if (key != COZ_KEY_COUNT) {
            record.values[key] = intern_cursor(value);
            has_field = true;
        }
    }
    return has_field ? record : (struct coz_record){0};
}

static struct coz_record record_of_json(struct cursor line)
{
    struct coz_record record = {0};
    json_t *object = json_loadb(line.at, cursor_size(line), JSON_DECODE_INT_AS_REAL, NULL), *value;
    const char *name;
    json_object_foreach(object, name, value)
    {
        struct cursor word = cursor_of(name);
        enum coz_key key = take_key(&word, 0);
        if (key != COZ_KEY_COUNT)
            record.values[key] = json_is_number(value)
                                     ? intern_format("%.17g", json_number_value(value))
                                     : intern(json_string_value(value) ?: "");
    }
    json_decref(object);
    struct cursor type = cursor_of(record.values[COZ_TYPE] ?: "");
    record.kind = take_kind(&type);
    return cursor_done(type) ? record : (struct coz_record){0};
}

struct coz_record coz_record_of(struct cursor line)
{
    cursor_take(&line, "\xef\xbb\xbf"); /* In files that were joined. */
    cursor_skip_blanks(&line);
    return !cursor_done(line) && *line.at == '{' ? record_of_json(line) : record_of_fields(line);
}
