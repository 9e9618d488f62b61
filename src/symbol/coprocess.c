#include "symbol/coprocess.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/memory.h"

/* Enough for llvm-symbolizer to open gigabytes of DWARF. */
enum { ANSWER_SECONDS = 60 };

bool coprocess_start(struct coprocess *process, const char *const *words)
{
    *process = (struct coprocess){0};
    /* Unlike a pipe, a socket has a time limit, and can be written without the risk of SIGPIPE. */
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = ANSWER_SECONDS},
               sizeof(struct timeval));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    /* Without an environment it answers in English, and asks no debuginfod server. */
    int failure = posix_spawnp(&process->pid, words[0], &actions, NULL, (char *const *)words,
                               (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (failure) {
        close(ends[0]);
        return false;
    }
    process->answers = fdopen(ends[0], "r");
    if (!process->answers)
        memory_exhausted();
    return true;
}

const char *coprocess_ask(struct coprocess *process, const char *question)
{
    if (!process->answers)
        return NULL;
    if ((!*question ||
         send(fileno(process->answers), question, strlen(question), MSG_NOSIGNAL) > 0) &&
        getline(&process->line, &process->capacity, process->answers) > 0)
        return process->line;
    coprocess_stop(process);
    return NULL;
}

void coprocess_stop(struct coprocess *process)
{
    if (!process->answers)
        return;
    fclose(process->answers);
    /* If another part of the tool has reaped it, its pid may be a stranger's by now. */
    if (waitpid(process->pid, NULL, WNOHANG) == 0) {
        kill(process->pid, SIGKILL);
        waitpid(process->pid, NULL, 0);
    }
    free(process->line);
    *process = (struct coprocess){0};
}
