#include "cli/command.h"

#include <getopt.h>
#include <limits.h>

#include "common/spelling.h"
#include "common/units.h"
#include "util/cursor.h"
#include "util/intern.h"
#include "util/terminal.h"

enum { HELP_COLUMNS = 80, HELP_INDENT = 26 };

static const struct flag help_flag = {.name = "help", .letter = 'h', .help = "Show this text."};

/* The command's flags one after another, whichever table they are in; NULL after the last. */
static const struct flag *flag_at(const struct command *command, size_t index)
{
    for (size_t table = 0; table < COUNT_OF(command->flags) && command->flags[table]; table++)
        for (const struct flag *flag = command->flags[table]; flag->name; flag++)
            if (index-- == 0)
                return flag;
    return index == 0 ? &help_flag : NULL;
}

/* getopt_long's result for an operand, and for the first long option. */
enum { OPERAND = 1, FIRST_LONG = UCHAR_MAX + 1 };

/* A command's flags in getopt_long's form. A toggle has three options. */
struct syntax {
    const char *letters;
    VECTOR(struct option) options;
    VECTOR(const struct flag *) flags; /* Of each option. */
};

static struct syntax syntax_of(const struct command *command)
{
    static const char *const prefixes[] = {"", "no-", "no"};
    struct syntax syntax = {.letters = "-:"};
    const struct flag *flag;
    for (size_t i = 0; (flag = flag_at(command, i)); i++) {
        if (flag->letter)
            syntax.letters =
                intern_format("%s%c%s", syntax.letters, flag->letter, flag->value ? ":" : "");
        for (size_t j = 0; j < (flag->toggle ? COUNT_OF(prefixes) : 1); j++) {
            vector_push(&syntax.options, {intern_format("%s%s", prefixes[j], flag->name),
                                          flag->value ? required_argument : no_argument, NULL,
                                          FIRST_LONG + (int)syntax.flags.count});
            vector_push(&syntax.flags, flag);
        }
    }
    vector_extend(&syntax.options, 1);
    return syntax;
}

struct spelled {
    const struct flag *flag;
    bool is_negated;
};

/* The option that getopt_long took `word` for. Abbreviations and clusters of letters are refused,
 * since a new flag could change their meaning. */
static struct error *find_option(const struct command *command, const struct syntax *syntax,
                                 const char *word, int code, struct spelled *spelled)
{
    int length = strcspn(word, "="), dashes = word[1] == '-' ? 2 : 1;
    const char *name = intern_bytes(word + dashes, length - dashes);
    struct spelling_guess guess = spelling_start(name);
    const struct flag *flag;
    for (size_t i = 0; (flag = flag_at(command, i)); i++)
        spelling_consider(&guess, flag->name);
    /* "-output" is a long flag short of a dash, not -o with the value "utput". */
    bool lacks_dash = guess.best && guess.edits == 0;
    for (size_t i = 0; i < syntax->flags.count; i++) {
        const struct option *option = &syntax->options.items[i];
        flag = syntax->flags.items[i];
        if (dashes == 2 ? option->val == code && option->name == name
                        : flag->letter == code && (flag->value || !word[2]) && !lacks_dash) {
            *spelled = (struct spelled){flag, strcmp(option->name, flag->name) != 0};
            return NULL;
        }
    }
    if (guess.best)
        return error_new("%s has no flag %.*s; did you mean --%s?", command->name, length, word,
                         guess.best);
    return error_new("%s has no flag %.*s; see 'heapsamp %s --help'", command->name, length, word,
                     command->name);
}

static struct error *set_choice(const struct flag *flag, const char *value)
{
    const char *known = "";
    for (unsigned i = 0; flag->choices[i]; i++) {
        *flag->choice = i;
        if (units_is_word(value, flag->choices[i]))
            return NULL;
        known = intern_format("%s%s%s", known,
                              !i                     ? ""
                              : flag->choices[i + 1] ? ", "
                                                     : " or ",
                              flag->choices[i]);
    }
    return error_new("'%s' is not %s", value, known);
}

static struct error *set_value(const struct flag *flag, const char *value)
{
    if (flag->parse)
        return flag->parse(value);
    if (flag->choice)
        return set_choice(flag, value);
    if (flag->time && (!units_parse_time(value, flag->time) || *flag->time < 0))
        return error_new("'%s' is not a time such as 30, 10m or 250ms", value);
    if (flag->positive_time &&
        (!units_parse_time(value, flag->positive_time) || *flag->positive_time <= 0))
        return error_new("'%s' is not a time above 0, such as 2 or 250ms", value);
    if (flag->text)
        *flag->text = value;
    if (flag->list)
        vector_push(flag->list, value);
    if (flag->count) {
        struct cursor digits = cursor_of(value);
        uint64_t count;
        if (!cursor_unsigned(&digits, &count) || !cursor_done(digits))
            return error_new("'%s' is not a whole number of 0 or more", value);
        *flag->count = count;
    }
    return NULL;
}

/* `result` is getopt_long's for `word`. */
static struct error *apply_flag(const struct command *command, const struct syntax *syntax,
                                const char *word, int result, bool *wants_help)
{
    struct spelled spelled = {0};
    struct error *unknown = find_option(command, syntax, word,
                                        result == '?' || result == ':' ? optopt : result, &spelled);
    const struct flag *flag = spelled.flag;
    if (!flag)
        return unknown;
    if (result == ':')
        return error_new("--%s needs a value: %s", flag->name, flag->value);
    if (result == '?')
        return error_new("--%s takes no value", flag->name);
    if (flag->value) {
        bool after_equals = optarg == word + 2 && *optarg == '='; /* As in -n=5. */
        return error_context(set_value(flag, optarg + after_equals), "--%s", flag->name);
    }
    if (flag->on)
        *flag->on = true;
    if (flag->toggle)
        *flag->toggle = !spelled.is_negated;
    *wants_help = flag == &help_flag;
    return NULL;
}

struct error *command_parse(const struct command *command, char **words,
                            struct invocation *invocation, bool *wants_help)
{
    *invocation = (struct invocation){.operands = words};
    *wants_help = false;
    char **arguments = words - 1;
    int count = 1;
    while (arguments[count])
        count++;
    struct syntax syntax = syntax_of(command);
    struct error *error = NULL;
    while (!error && !*wants_help && !(command->runs_program && invocation->count)) {
        const char *word = arguments[optind];
        int result = getopt_long(count, arguments, syntax.letters, syntax.options.items, NULL);
        if (result == -1)
            break;
        if (result == OPERAND)
            words[invocation->count++] = optarg;
        else
            error = apply_flag(command, &syntax, word, result, wants_help);
    }
    vector_free(&syntax.options);
    vector_free(&syntax.flags);
    if (error || *wants_help)
        return error;
    for (int i = optind; i < count; i++)
        words[invocation->count++] = arguments[i];
    words[invocation->count] = NULL;
    if (invocation->count < command->least_operands || invocation->count > command->most_operands)
        return error_new("too %s arguments; usage: heapsamp %s %s",
                         invocation->count < command->least_operands ? "few" : "many",
                         command->name, command->operands);
    return NULL;
}

static void print_flag(const struct flag *flag, FILE *stream)
{
    int column =
        flag->letter ? fprintf(stream, "  -%c, ", flag->letter) : fprintf(stream, "      ");
    column += fprintf(stream, "--%s%s%s%s", flag->toggle ? "[no-]" : "", flag->name,
                      flag->value ? " " : "", flag->value ?: "");
    struct cursor help = cursor_of(flag->help);
    bool first = true;
    for (struct cursor word; !cursor_done(word = cursor_word(&help)); first = false) {
        int length = cursor_size(word);
        if (first ? column >= HELP_INDENT - 1 : column + 1 + length > HELP_COLUMNS) {
            fputc('\n', stream);
            column = 0;
        }
        int gap = column < HELP_INDENT ? HELP_INDENT - column : 1;
        column += fprintf(stream, "%*s%.*s", gap, "", length, word.at);
    }
    fputc('\n', stream);
}

static bool is_listed(const struct command *command, const struct flag *flag)
{
    return (!command->is_unlisted || !command->is_unlisted(flag)) &&
           (!flag->only_listed_by || strcmp(flag->only_listed_by, command->name) == 0);
}

static bool is_common(const struct command *command, const struct flag *flag)
{
    for (size_t i = 0; i < COUNT_OF(command->common) && command->common[i]; i++)
        if (strcmp(command->common[i], flag->name) == 0)
            return true;
    return false;
}

static void print_flags(const struct command *command, bool common, FILE *stream)
{
    const struct flag *flag;
    for (size_t i = 0; (flag = flag_at(command, i)); i++)
        if (is_listed(command, flag) && is_common(command, flag) == common)
            print_flag(flag, stream);
}

void command_print_help(const struct command *command, FILE *stream)
{
    struct terminal terminal = terminal_of(stream);
    fprintf(stream, "%sUsage:%s heapsamp %s [FLAGS] %s\n\n%s\n\n%sFlags:%s\n", terminal.bold,
            terminal.reset, command->name, command->operands, command->description, terminal.bold,
            terminal.reset);
    print_flags(command, true, stream);
    if (command->common[0])
        fprintf(stream, "\n%sMore flags:%s\n", terminal.bold, terminal.reset);
    print_flags(command, false, stream);
    fprintf(stream, "\n%sExample:%s\n", terminal.bold, terminal.reset);
    for (struct cursor rest = cursor_of(command->example); !cursor_done(rest);) {
        struct cursor line = cursor_until(&rest, '\n');
        fprintf(stream, "  %.*s\n", (int)cursor_size(line), line.at);
    }
}
