#include "util/text.h"

#include <locale.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <wchar.h>

#include "util/intern.h"
#include "util/vector.h"

/* The length of the character at `text`, or 0 if it is not valid UTF-8. */
static size_t decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char first = *text;
    *code = first;
    if (first < 0x80)
        return 1;
    if (first < 0xc0 || first > 0xf4)
        return 0;
    size_t length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    *code &= 0x7f >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static const char *escape(const char *text, bool controls)
{
    VECTOR(char) result = {0};
    const char *copied = text, *at = text;
    while (*at) {
        uint32_t code;
        size_t length = decode(at, &code);
        if (length && !(controls && is_control(code))) {
            at += length;
            continue;
        }
        char escaped[5];
        snprintf(escaped, sizeof(escaped), "\\x%02x", (unsigned char)*at);
        vector_append(&result, copied, at - copied);
        vector_append(&result, escaped, 4);
        copied = ++at;
    }
    if (copied == text)
        return text;
    vector_append(&result, copied, at - copied);
    text = intern_bytes(result.items, result.count);
    vector_free(&result);
    return text;
}

const char *text_utf8(const char *text)
{
    return escape(text, false);
}

const char *text_printable(const char *text)
{
    return escape(text, true);
}

static locale_t utf8_locale;

static void load_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Steps over one character and returns its width. */
static size_t advance(const char **text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint32_t code;
    size_t length = decode(*text, &code);
    *text += length ?: 1;
    if (length < 2)
        return 1;
    pthread_once(&once, load_utf8_locale);
    locale_t previous = uselocale(utf8_locale);
    int width = wcwidth((wchar_t)code);
    uselocale(previous);
    return width < 0 ? 1 : width;
}

size_t text_width(const char *text)
{
    size_t width = 0;
    while (*text)
        width += advance(&text);
    return width;
}

const char *text_fit(const char *text, size_t columns)
{
    text = text_printable(text);
    size_t width = text_width(text);
    if (width <= columns)
        return text;
    if (columns <= 3)
        return intern_bytes("...", columns);
    size_t tail_columns = (columns - 3) / 2, head_columns = columns - 3 - tail_columns, used = 0;
    const char *head_end = text, *tail = text;
    while (*tail && width - used > tail_columns) {
        used += advance(&tail);
        if (used <= head_columns)
            head_end = tail;
    }
    return intern_format("%.*s...%s", (int)(head_end - text), text, tail);
}

const char *text_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}
