#include "cli/command.h"

#include "common/spelling.h"
#include "util/cursor.h"
#include "util/intern.h"
#include "util/terminal.h"
#include "util/text.h"

enum { HELP_COLUMNS = 80, HELP_INDENT = 26 };

/* The command's flags one after another, whichever table they are in; NULL after the last. */
static const struct flag *flag_at(const struct command *command, size_t index)
{
    for (size_t table = 0; table < COUNT_OF(command->flags) && command->flags[table]; table++)
        for (const struct flag *flag = command->flags[table]; flag->name; flag++)
            if (index-- == 0)
                return flag;
    return NULL;
}

/* A flag as it was typed. */
struct use {
    const struct flag *flag;
    const char *value; /* Attached to it, as in --name=value or -nvalue. */
    bool negated;
};

static bool negates(const char *typed, const struct flag *flag)
{
    return flag->toggle && text_starts_with(typed, "no") &&
           strcmp(typed + 2 + (typed[2] == '-'), flag->name) == 0;
}

static struct error *find_flag(const struct command *command, const char *word, struct use *use)
{
    bool is_long = word[1] == '-';
    const char *start = word + 1 + is_long, *equals = strchrnul(start, '=');
    const char *name = intern_bytes(start, equals - start);
    struct spelling_guess guess = spelling_start(name);
    const struct flag *flag, *by_letter = NULL;
    for (size_t i = 0; (flag = flag_at(command, i)); i++) {
        if (is_long && (strcmp(name, flag->name) == 0 || negates(name, flag))) {
            *use = (struct use){flag, *equals ? equals + 1 : NULL, negates(name, flag)};
            return NULL;
        }
        if (!is_long && flag->letter == *start && (flag->value || !start[1]))
            by_letter = flag;
        spelling_consider(&guess, flag->name);
    }
    spelling_consider(&guess, "help");
    /* "-output" is a long flag short of a dash, not -o with the value "utput". */
    if (by_letter && !(guess.best && guess.edits == 0)) {
        *use = (struct use){by_letter, start[1] ? start + 1 + (start[1] == '=') : NULL, false};
        return NULL;
    }
    int length = equals - word;
    if (guess.best)
        return error_new("%s has no flag %.*s; did you mean --%s?", command->name, length, word,
                         guess.best);
    return error_new("%s has no flag %.*s; see 'heapsamp %s --help'", command->name, length, word,
                     command->name);
}

static struct error *set_value(const struct flag *flag, const char *value)
{
    if (flag->parse)
        return flag->parse(value);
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

/* Leaves `*word` at the last word that the flag used. */
static struct error *apply_flag(const struct command *command, char ***word)
{
    struct use use = {0};
    struct error *unknown = find_flag(command, **word, &use);
    const struct flag *flag = use.flag;
    if (!flag)
        return unknown;
    if (flag->value) {
        const char *value = use.value ?: *++*word;
        if (!value)
            return error_new("--%s needs a value: %s", flag->name, flag->value);
        return error_context(set_value(flag, value), "--%s", flag->name);
    }
    if (use.value)
        return error_new("--%s takes no value", flag->name);
    if (flag->on)
        *flag->on = true;
    if (flag->toggle)
        *flag->toggle = !use.negated;
    return NULL;
}

struct error *command_parse(const struct command *command, char **words,
                            struct invocation *invocation, bool *wants_help)
{
    *invocation = (struct invocation){.operands = words};
    *wants_help = false;
    bool flags_ended = false;
    for (char **word = words; *word; word++) {
        if (flags_ended || (*word)[0] != '-' || !(*word)[1]) {
            words[invocation->count++] = *word;
            flags_ended |= command->runs_program;
        } else if (strcmp(*word, "--") == 0) {
            flags_ended = true;
        } else if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
            *wants_help = true;
            return NULL;
        } else {
            TRY(apply_flag(command, &word));
        }
    }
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

void command_print_help(const struct command *command, FILE *stream)
{
    struct terminal terminal = terminal_of(stream);
    fprintf(stream, "%sUsage:%s heapsamp %s [FLAGS] %s\n\n%s\n\n%sFlags:%s\n", terminal.bold,
            terminal.reset, command->name, command->operands, command->description, terminal.bold,
            terminal.reset);
    const struct flag *flag;
    for (size_t i = 0; (flag = flag_at(command, i)); i++)
        print_flag(flag, stream);
    print_flag(&(struct flag){.name = "help", .letter = 'h', .help = "Show this text."}, stream);
    fprintf(stream, "\n%sExample:%s\n", terminal.bold, terminal.reset);
    for (struct cursor rest = cursor_of(command->example); !cursor_done(rest);) {
        struct cursor line = cursor_until(&rest, '\n');
        fprintf(stream, "  %.*s\n", (int)cursor_size(line), line.at);
    }
}
