#include <errno.h>

#include "cli/command.h"
#include "cli/shared_flags.h"
#include "common/spelling.h"
#include "symbol/find/system_package.h"
#include "util/terminal.h"
#include "view/text/name_notes.h"

static const struct command *const commands[] = {
    &run_command,   &attach_command, &inspect_command, &leaks_command,
    &top_command,   &diff_command,   &report_command,  &convert_command,
    &watch_command, &dump_command,   &serve_command,   &causal_command,
};

static void print_overview(FILE *stream)
{
    struct terminal terminal = terminal_of(stream);
    fprintf(stream,
            "heapsamp is a sampling heap profiler: it shows where memory goes, and what leaks.\n\n"
            "%sUsage:%s heapsamp COMMAND [FLAGS] ARGUMENTS\n\n%sCommands:%s\n",
            terminal.bold, terminal.reset, terminal.bold, terminal.reset);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fprintf(stream,
            "\n%sExample:%s\n"
            "  heapsamp run -- ./app\n"
            "  heapsamp leaks heap\n\n"
            "'heapsamp COMMAND --help' explains a command; --version prints the version.\n",
            terminal.bold, terminal.reset);
}

static struct error *find_command(const char *name, const struct command **command)
{
    struct spelling_guess guess = spelling_start(name);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        *command = commands[i];
        if (strcmp(name, commands[i]->name) == 0)
            return NULL;
        spelling_consider(&guess, commands[i]->name);
    }
    spelling_consider(&guess, "--help");
    spelling_consider(&guess, "--version");
    if (guess.best)
        return error_new("there is no command '%s'; did you mean '%s'?", name, guess.best);
    return error_new("there is no command '%s'; see 'heapsamp --help'", name);
}

static bool is_help(const char *word)
{
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static struct error *dispatch(char **words, struct invocation *invocation)
{
    if (strcmp(words[0], "--version") == 0 || strcmp(words[0], "version") == 0) {
        puts("heapsamp " HEAPSAMP_VERSION);
        return NULL;
    }
    bool wants_help = is_help(words[0]);
    if (wants_help && (!words[1] || is_help(words[1]))) {
        print_overview(stdout);
        return NULL;
    }
    const struct command *command;
    TRY(find_command(words[wants_help], &command));
    if (!wants_help)
        TRY(command_parse(command, words + 1, invocation, &wants_help));
    if (!wants_help)
        return command->run(invocation);
    command_print_help(command, stdout);
    return NULL;
}

int main(int count, char **words)
{
    if (count < 2) {
        print_overview(stderr);
        return STATUS_BAD_INPUT;
    }
    struct invocation invocation = {0};
    struct error *error = dispatch(words + 1, &invocation);
    if (!error && (fflush(stdout) != 0 || ferror(stdout)))
        error = error_new("standard output: cannot write: %s", strerror(errno));
    if (!error)
        name_notes_print(system_package_of);
    shared_settings_free();
    if (!error)
        return invocation.status;
    error_print(error);
    return STATUS_BAD_INPUT;
}
