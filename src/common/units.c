#include "common/units.h"

#include <signal.h>
#include <stddef.h>

struct unit {
    const char *name;
    int64_t value;
};

#define SECOND NANOSECONDS_PER_SECOND

static const struct unit SIZES[] = {
    {"", 1},          {"b", 1},         {"k", 1 << 10},    {"kb", 1 << 10},    {"kib", 1 << 10},
    {"m", 1 << 20},   {"mb", 1 << 20},  {"mib", 1 << 20},  {"g", 1 << 30},     {"gb", 1 << 30},
    {"gib", 1 << 30}, {"t", 1LL << 40}, {"tb", 1LL << 40}, {"tib", 1LL << 40}, {NULL, 0}};

static const struct unit TIMES[] = {
    {"", SECOND},          {"us", 1000},       {"ms", 1000000},      {"s", SECOND},
    {"sec", SECOND},       {"m", 60 * SECOND}, {"min", 60 * SECOND}, {"h", 3600 * SECOND},
    {"d", 86400 * SECOND}, {NULL, 0}};

static const struct unit BOOLEANS[] = {{"1", 1},  {"0", 0},   {"true", 1}, {"false", 0}, {"t", 1},
                                       {"f", 0},  {"yes", 1}, {"no", 0},   {"y", 1},     {"n", 0},
                                       {"on", 1}, {"off", 0}, {NULL, 0}};

static const struct unit SIGNALS[] = {
    {"hup", SIGHUP},   {"int", SIGINT},       {"quit", SIGQUIT},     {"usr1", SIGUSR1},
    {"usr2", SIGUSR2}, {"pipe", SIGPIPE},     {"alrm", SIGALRM},     {"term", SIGTERM},
    {"chld", SIGCHLD}, {"cont", SIGCONT},     {"tstp", SIGTSTP},     {"ttin", SIGTTIN},
    {"ttou", SIGTTOU}, {"urg", SIGURG},       {"xcpu", SIGXCPU},     {"xfsz", SIGXFSZ},
    {"prof", SIGPROF}, {"vtalrm", SIGVTALRM}, {"winch", SIGWINCH},   {"io", SIGIO},
    {"poll", SIGPOLL}, {"pwr", SIGPWR},       {"stkflt", SIGSTKFLT}, {NULL, 0}};

/* <ctype.h> is avoided: it follows the program's locale, and is not ready before libc starts. */
static const char *skip_blanks(const char *text)
{
    while (*text == ' ' || (*text >= '\t' && *text <= '\r'))
        text++;
    return text;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Returns the rest of `text` if it starts with the lower-case `word`. */
static const char *after_word(const char *text, const char *word)
{
    for (; *word; text++, word++)
        if ((*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text) != *word)
            return NULL;
    return text;
}

bool units_is_word(const char *text, const char *word)
{
    const char *rest = after_word(skip_blanks(text), word);
    return rest && !*skip_blanks(rest);
}

static bool look_up(const char *text, const struct unit *table, int64_t *value)
{
    for (; table->name; table++) {
        if (units_is_word(text, table->name)) {
            *value = table->value;
            return true;
        }
    }
    return false;
}

/* With no `units`, only a whole number will do. */
static bool parse_number(const char *text, const struct unit *units, int64_t *result)
{
    text = skip_blanks(text);
    bool negative = *text == '-', any_digit = false;
    if (negative || *text == '+')
        text++;

    int64_t whole = 0, fraction = 0, denominator = 1, unit = 1;
    for (; is_digit(*text); text++, any_digit = true)
        if (__builtin_mul_overflow(whole, 10, &whole) ||
            __builtin_add_overflow(whole, *text - '0', &whole))
            return false;
    if (units && *text == '.') {
        for (text++; is_digit(*text); text++, any_digit = true) {
            if (denominator < INT64_MAX / 10) {
                fraction = fraction * 10 + (*text - '0');
                denominator *= 10;
            }
        }
    }
    if (!any_digit || (units ? !look_up(text, units, &unit) : *skip_blanks(text) != '\0'))
        return false;

    int64_t part = (int64_t)((unsigned __int128)fraction * (uint64_t)unit / (uint64_t)denominator);
    if (__builtin_mul_overflow(whole, unit, &whole) || __builtin_add_overflow(whole, part, &whole))
        return false;
    *result = negative ? -whole : whole;
    return true;
}

bool units_parse_size(const char *text, int64_t *bytes)
{
    return parse_number(text, SIZES, bytes);
}

bool units_parse_time(const char *text, int64_t *nanoseconds)
{
    return parse_number(text, TIMES, nanoseconds);
}

bool units_parse_count(const char *text, int64_t *count)
{
    return parse_number(text, NULL, count);
}

bool units_parse_boolean(const char *text, int64_t *value)
{
    return look_up(text, BOOLEANS, value);
}

static bool parse_realtime_signal(const char *offset_text, int base, int64_t *number)
{
    int64_t offset = 0;
    if (!offset_text || (*skip_blanks(offset_text) && !units_parse_count(offset_text, &offset)))
        return false;
    if (offset < SIGRTMIN - base || offset > SIGRTMAX - base)
        return false;
    *number = base + offset;
    return true;
}

bool units_parse_signal(const char *text, int64_t *number)
{
    if (units_parse_count(text, number))
        return true;
    text = skip_blanks(text);
    const char *name = after_word(text, "sig");
    if (!name)
        name = text;
    return look_up(name, SIGNALS, number) ||
           parse_realtime_signal(after_word(name, "rtmin"), SIGRTMIN, number) ||
           parse_realtime_signal(after_word(name, "rtmax"), SIGRTMAX, number);
}
