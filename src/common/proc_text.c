#include "common/proc_text.h"

#include <string.h>

uint64_t proc_text_number(const char **cursor, unsigned base)
{
    for (uint64_t value = 0;; ++*cursor) {
        char c = **cursor;
        if (c >= '0' && c <= '9')
            value = value * base + (uint64_t)(c - '0');
        else if (base == 16 && c >= 'a' && c <= 'f')
            value = value * base + (uint64_t)(c - 'a' + 10);
        else
            return value;
    }
}

const char *proc_text_stat_field(const char *stat, int field)
{
    /* Field 2 is the name, in brackets, and may itself hold blanks and brackets. */
    const char *cursor = strrchr(stat, ')');
    for (int i = 2; cursor && i < field; i++)
        cursor = strchr(cursor + 1, ' ');
    return cursor ? cursor + 1 : "";
}

uint64_t proc_text_stat_number(const char *stat, int field)
{
    const char *cursor = proc_text_stat_field(stat, field);
    return proc_text_number(&cursor, 10);
}

uint64_t proc_text_number_after(const char *text, const char *key, unsigned base)
{
    const char *cursor = strstr(text, key);
    if (!cursor)
        return 0;
    cursor += strlen(key);
    cursor += strspn(cursor, " \t");
    return proc_text_number(&cursor, base);
}

void proc_text_memory(const char *statm, uint64_t page_size, uint64_t *rss, uint64_t *anonymous)
{
    enum { SIZE, RESIDENT, SHARED, FIELDS };
    uint64_t pages[FIELDS];
    for (int i = 0; i < FIELDS; i++) {
        pages[i] = proc_text_number(&statm, 10);
        statm += *statm == ' ';
    }
    *rss = pages[RESIDENT] * page_size;
    *anonymous = pages[RESIDENT] > pages[SHARED] ? *rss - pages[SHARED] * page_size : 0;
}

/* Reads a hex number, and the byte that must follow it. */
static uint64_t take_field(const char **cursor, char separator, bool *is_good)
{
    const char *start = *cursor;
    uint64_t value = proc_text_number(cursor, 16);
    *is_good &= *cursor > start && **cursor == separator;
    *cursor += *is_good;
    return value;
}

/* "55d0-55d1 rw-p 00000000 fe:00 1098   /path" */
bool proc_text_mapping(const char *line, struct proc_text_mapping *mapping)
{
    bool is_good = true;
    mapping->start = take_field(&line, '-', &is_good);
    mapping->end = take_field(&line, ' ', &is_good);
    if (!is_good || strnlen(line, 5) < 5)
        return false;
    mapping->is_readable = line[0] == 'r';
    mapping->is_writable = line[1] == 'w';
    mapping->is_executable = line[2] == 'x';
    mapping->is_shared = line[3] == 's';
    line += 5;
    mapping->offset = take_field(&line, ' ', &is_good);
    take_field(&line, ':', &is_good); /* the device */
    take_field(&line, ' ', &is_good);
    mapping->inode = proc_text_number(&line, 10);
    mapping->path = line + strspn(line, " ");
    return is_good;
}

size_t proc_text_title(char *text, size_t length)
{
    while (length && (!text[length - 1] || text[length - 1] == ' '))
        length--;
    for (size_t i = 0; i < length; i++)
        text[i] = (char)(text[i] ?: ' ');
    text[length] = '\0';
    return length;
}

/* "NUMBER ARGUMENTS... SP PC", "-1 SP PC" or "running" */
bool proc_text_call(const char *text, struct proc_text_call *call)
{
    *call =
        (struct proc_text_call){.number = *text == '-' ? -1 : (long)proc_text_number(&text, 10)};
    for (size_t i = 0; (text = strstr(text, " 0x")); i++) {
        text += strlen(" 0x");
        call->sp = call->pc;
        call->pc = proc_text_number(&text, 16);
        if (call->number >= 0 && i < sizeof call->arguments / sizeof *call->arguments)
            call->arguments[i] = call->pc;
    }
    return call->sp;
}
