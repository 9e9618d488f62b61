#include "util/text.h"

#include <ctype.h>
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <wchar.h>

#include "util/intern.h"
#include "util/vector.h"

enum { LAST_CODE_POINT = 0x10ffff };

static locale_t utf8_locale;

static void load_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Returns the thread's previous locale. */
static locale_t use_utf8(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8_locale);
    return uselocale(utf8_locale);
}

struct character {
    wchar_t code;
    size_t length; /* 0 for a byte that is not valid UTF-8. */
    int width;
};

static struct character decode(const char *text)
{
    if (isascii(*text))
        return (struct character){*text, 1, 1};
    locale_t previous = use_utf8();
    wchar_t code = 0;
    ssize_t length = mbrtowc(&code, text, strnlen(text, MB_LEN_MAX), &(mbstate_t){0});
    int width = wcwidth(code);
    uselocale(previous);
    if (length < 0 || code > LAST_CODE_POINT)
        return (struct character){.width = 1};
    return (struct character){code, length, width < 0 ? 1 : width};
}

static bool is_control(wchar_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static const char *escape(const char *text, bool controls)
{
    VECTOR(char) result = {0};
    const char *copied = text, *at = text;
    while (*at) {
        struct character next = decode(at);
        if (next.length && !(controls && is_control(next.code))) {
            at += next.length;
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

/* Steps over one character and returns its width. */
static size_t advance(const char **text)
{
    struct character next = decode(*text);
    *text += next.length ?: 1;
    return next.width;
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

const char *text_of_code_point(unsigned code)
{
    char bytes[MB_LEN_MAX];
    locale_t previous = use_utf8();
    ssize_t length = wcrtomb(bytes, (wchar_t)code, &(mbstate_t){0});
    uselocale(previous);
    return length > 0 && code && code <= LAST_CODE_POINT ? intern_bytes(bytes, length) : NULL;
}

const char *text_hex(const void *bytes, size_t size)
{
    char *digits = memory_zeroed(size + 1, 2);
    for (size_t i = 0; i < size; i++)
        snprintf(digits + 2 * i, sizeof("ff"), "%02x", ((const unsigned char *)bytes)[i]);
    const char *text = intern(digits);
    free(digits);
    return text;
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

/* Not fnmatch, which is ten times slower, and whose other special characters occur in names such as
 * "operator[]". */
bool text_matches(const char *pattern, const char *text)
{
    for (; *pattern != '*'; pattern++, text++)
        if (*pattern != *text || !*text)
            return *pattern == *text;
    /* Each part between two stars may as well match at its first chance. */
    while (*++pattern) {
        size_t length = 0;
        for (; *pattern != '*' && (text = strchr(text, *pattern)); text++) {
            for (length = 1;
                 pattern[length] == text[length] && text[length] && text[length] != '*';)
                length++;
            if (pattern[length] == '*' || !(pattern[length] | text[length]))
                break;
        }
        if (!text || !pattern[length])
            return text;
        pattern += length;
        text += length;
    }
    return true;
}

const char *text_shell_word(const char *text)
{
    if (!strpbrk(text, " \t\n!\"#$&'()*;<>?[\\]^`{|}~"))
        return text_printable(intern(text));
    VECTOR(char) quoted = {0};
    for (; *text; text++)
        vector_append(&quoted, *text == '\'' ? "'\\''" : text, *text == '\'' ? 4 : 1);
    text = intern_format("'%.*s'", (int)quoted.count, quoted.items);
    vector_free(&quoted);
    return text_printable(text);
}
