#include "process/signal_witness.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/process.h"

/* A request is one of these, or a signal's number. */
enum { CONTINUE_CALLER = -1, LEAVE_CALLER = -2 };

enum { WAKE_MILLISECONDS = 50, ANSWER_MILLISECONDS = 2000 };

/* A pkill that is aimed at heapsamp must not look like a signal to the group. */
static void change_name(void)
{
    static const char name[] = "signal-witness";
    prctl(PR_SET_NAME, name);
    size_t size = 0;
    char *arguments = process_file(getpid(), "cmdline", &size);
    if (arguments && size > 0 && strcmp(arguments, program_invocation_name) == 0)
        strncpy(program_invocation_name, name, size - 1);
    free(arguments);
}

static bool take_signal(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    return sigtimedwait(&one, NULL, &(struct timespec){0}) == number;
}

static _Noreturn void serve(int socket, pid_t caller, struct process program)
{
    change_name();
    close(STDERR_FILENO);
    for (int request = LEAVE_CALLER;;) {
        struct pollfd wanted = {socket, POLLIN, 0};
        int ready = poll(&wanted, 1, request == CONTINUE_CALLER ? WAKE_MILLISECONDS : -1);
        if (ready == 0 && (!process_refresh(&program) || !program.is_stopped))
            kill(caller, SIGCONT);
        if (ready <= 0)
            continue;
        if (recv(socket, &request, sizeof(request), 0) != sizeof(request))
            break;
        /* Being continued discards the caller's stop signals, and it will not ask about them. */
        for (int number = SIGTSTP; request == CONTINUE_CALLER && number <= SIGTTOU; number++)
            take_signal(number);
        bool answer = request > 0 && take_signal(request);
        send(socket, &answer, sizeof(answer), MSG_NOSIGNAL);
    }
    /* SIGKILL is a signal that the caller cannot pass on. */
    if (process_refresh(&program))
        kill(program.pid, SIGKILL);
    _exit(0);
}

void signal_witness_start(struct signal_witness *witness, pid_t program)
{
    *witness = (struct signal_witness){0};
    struct process process;
    int ends[2];
    if (!process_read(program, &process) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    pid_t caller = getpid(), pid = fork();
    if (pid == 0) {
        close(ends[0]);
        serve(ends[1], caller, process);
    }
    close(ends[1]);
    if (pid > 0)
        *witness = (struct signal_witness){pid, ends[0]};
    else
        close(ends[0]);
}

static bool ask(struct signal_witness *witness, int request)
{
    if (!witness->pid)
        return false;
    bool answer = false;
    struct pollfd wanted = {witness->socket, POLLIN, 0};
    int ready = send(witness->socket, &request, sizeof(request), MSG_NOSIGNAL) < 0 ? -1 : 0;
    /* A second wait, in case both were stopped for all of the first. */
    for (int waits = 0; waits < 2 && !ready; waits++)
        ready = poll(&wanted, 1, ANSWER_MILLISECONDS);
    if (ready <= 0 || recv(witness->socket, &answer, sizeof(answer), 0) != sizeof(answer))
        signal_witness_stop(witness);
    return answer;
}

bool signal_witness_saw(struct signal_witness *witness, int signal)
{
    return ask(witness, signal);
}

void signal_witness_continue_caller(struct signal_witness *witness, bool wanted)
{
    ask(witness, wanted ? CONTINUE_CALLER : LEAVE_CALLER);
}

void signal_witness_stop(struct signal_witness *witness)
{
    if (!witness->pid)
        return;
    kill(witness->pid, SIGKILL);
    waitpid(witness->pid, NULL, 0);
    close(witness->socket);
    witness->pid = 0;
}
