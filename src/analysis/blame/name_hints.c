#include "analysis/blame/name_hints.h"

#include <ctype.h>
#include <string.h>

#include "util/cursor.h"
#include "util/intern.h"
#include "util/memory.h"
#include "util/text_list.h"

static unsigned hints_of_word(const char *word)
{
    static const struct {
        unsigned hint;
        const char *patterns[10];
    } table[] = {
        {HINT_IS_ALLOCATOR,
         {"*malloc*", "*calloc*", "*realloc*", "*zalloc*", "*palloc*", "*memalign", "*strdup",
          "*strndup", "*memdup", "*asprintf"}},
        {HINT_ALLOCATES, {"*alloc", "*alloc0", "*allocz", "allocate", "allocator", "getmem"}},
        {HINT_CONSTRUCTS, {"new", "xnew", "dup", "clone"}},
        {HINT_MAKES, {"make", "create", "copy", "duplicate", "construct", "mk"}},
        {HINT_HOLDS, {"push", "append", "extend", "emplace"}},
        {HINT_HOLDS | HINT_ALLOCATES, {"grow", "reserve", "resize", "expand"}},
        {HINT_COPIES_TEXT, {"*dup", "*printf", "*string", "format", "getline", "getdelim"}},
    };
    unsigned hints = 0;
    for (size_t i = 0; i < COUNT_OF(table); i++)
        hints |= TEXT_LIST_MATCHES(table[i].patterns, word) ? table[i].hint : 0;
    return hints;
}

/* The last two parts of a qualified name, each without its template arguments. */
static void split_scopes(const char *name, struct cursor *scope, struct cursor *own)
{
    *scope = *own = (struct cursor){name, name};
    int depth = 0;
    for (const char *at = name; *at; at++) {
        if (!depth && at[0] == ':' && at[1] == ':') {
            *scope = *own;
            *own = (struct cursor){at + 2, at + 2};
            at++;
            continue;
        }
        depth += (*at == '<') - (*at == '>' && depth);
        if (!depth && own->end == at)
            own->end++;
    }
}

unsigned name_hints_of(const char *function)
{
    struct cursor scope, name;
    split_scopes(function, &scope, &name);
    size_t size = cursor_size(name);
    if (size && size == cursor_size(scope) && memcmp(scope.at, name.at, size) == 0)
        return HINT_CONSTRUCTS;
    const bool is_free =
        *function && (strcmp(function + 1, "free") == 0 || strcmp(function + 1, "_free") == 0);
    unsigned hints = is_free ? HINT_IS_FREE : 0;
    while (!cursor_done(name)) {
        char word[32] = "";
        size_t length = 0;
        for (; !cursor_done(name) && isalnum((uint8_t)*name.at); name.at++) {
            if (length && isupper((uint8_t)*name.at) && islower((uint8_t)name.at[-1]))
                break;
            if (length < sizeof(word) - 1)
                word[length++] = (char)tolower((uint8_t)*name.at);
        }
        name.at += !length;
        hints |= hints_of_word(word);
    }
    return hints;
}

const char *name_hints_counterpart(const char *allocator)
{
    static const char *const words[] = {"malloc", "calloc", "realloc", "strdup", "alloc"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        const char *word = strcasestr(allocator, words[i]);
        if (word)
            return intern_format("%.*s%s", (int)(word - allocator), allocator,
                                 isupper((uint8_t)*word) ? "Free" : "free");
    }
    return NULL;
}
