/* A command is a table: its words for --help, its flags, and the function that runs it.
 * A new one is one file, a line below and a row in main.c. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "util/error.h"
#include "util/text_list.h"

enum { STATUS_DONE, STATUS_LIMIT_PASSED, STATUS_BAD_INPUT };

/* A table of flags ends with a zeroed row. A row sets one of the targets, which are static
 * variables holding the defaults. */
struct flag {
    const char *name; /* Without the dashes. */
    char letter;
    const char *value; /* What --help calls the value; NULL for `on` and `toggle`. */
    const char *help;

    bool *on;
    int *toggle; /* 1 after --name; 0 after --no-name or --noname. */
    const char **text;
    struct text_list *list; /* The flag may be repeated. */
    size_t *count;
    int64_t *time, *positive_time; /* Nanoseconds. */
    unsigned *choice;              /* Gets the index of the value in `choices`. */
    const char *const *choices;    /* Followed by NULL. */
    struct error *(*parse)(const char *value);

    const char *only_listed_by; /* The one command whose --help shows it; NULL for all. */
};

struct invocation {
    char **operands; /* Followed by NULL. */
    size_t count;
    int status; /* The exit status if the command returns no error. */
};

#define ANY_NUMBER SIZE_MAX

struct command {
    const char *name;
    const char *operands;    /* "OLD NEW" */
    const char *summary;     /* One line, for the list of commands. */
    const char *description; /* Lines of at most 80 columns, without a final newline. */
    const char *example;     /* Likewise. */
    const struct flag *flags[7];
    const char *common[8]; /* The flags that --help shows first, by name. None for a short list. */
    bool (*is_unlisted)(const struct flag *flag); /* Left out of --help. May be NULL. */
    size_t least_operands, most_operands;
    bool runs_program; /* Flags end at the first operand. */
    struct error *(*run)(struct invocation *invocation);
};

/* Sets the flags' targets, and moves the operands to the front of `words`, the part of argv after
 * the command's name. Stops early, setting `wants_help`, at -h or --help. Call it once. */
struct error *command_parse(const struct command *command, char **words,
                            struct invocation *invocation, bool *wants_help);

void command_print_help(const struct command *command, FILE *stream);

extern const struct command leaks_command;
extern const struct command top_command;
extern const struct command diff_command;
extern const struct command convert_command;
extern const struct command report_command;
extern const struct command run_command;
extern const struct command attach_command;
extern const struct command inspect_command;
extern const struct command watch_command;
extern const struct command dump_command;
extern const struct command serve_command;
extern const struct command causal_command;
