#include "process/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/proc_text.h"
#include "common/units.h"
#include "process/process.h"
#include "process/signal_witness.h"
#include "util/intern.h"
#include "util/text.h"

enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127, STATUS_SIGNAL_BASE = 128 };

static pid_t program;
static int wait_status;
static uint64_t earlier_oom_kills;
static struct signal_witness witness;

void child_reserve_streams(void)
{
    int file;
    do
        file = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (file >= 0 && file <= STDERR_FILENO);
    if (file >= 0)
        close(file);
}

static uint64_t count_oom_kills(void)
{
    static const char key[] = "oom_kill ";
    FILE *stream = fopen("/proc/vmstat", "re");
    if (!stream)
        return 0;
    uint64_t count = 0;
    for (char line[128]; fgets(line, sizeof(line), stream);) {
        const char *digits = line + strlen(key);
        if (text_starts_with(line, key))
            count = proc_text_number(&digits, 10);
    }
    fclose(stream);
    return count;
}

/* The other end of a pipe must see it close when the program closes it. */
static void let_go_of_descriptors(void)
{
    struct process_ids files = {0};
    process_list_numbers("/proc/self/fd", &files);
    for (size_t i = 0; i < files.count; i++)
        if (files.items[i] > STDERR_FILENO && fcntl(files.items[i], F_GETFD) == 0)
            close(files.items[i]);
    vector_free(&files);
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing >= 0) {
        dup2(nothing, STDIN_FILENO);
        dup2(nothing, STDOUT_FILENO);
        close(nothing);
    }
}

/* If the tool gives up, the program goes on. */
static void stop_witness(void)
{
    signal_witness_stop(&witness);
}

void child_disown(void)
{
    if (witness.pid)
        close(witness.socket);
    witness.pid = 0;
}

static struct error *explain_failure(const char *command, int cause, int *status)
{
    *status = cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    bool exists = access(command, F_OK) == 0;
    if (cause == ENOENT && !strchr(command, '/'))
        return error_new("%s: command not found%s", command,
                         exists ? "; for the one in this folder, put ./ before it" : "");
    return error_new("%s: cannot run: %s", command,
                     cause == ENOENT && exists ? "its interpreter is missing" : strerror(cause));
}

struct error *child_start(char *const *words, pid_t *pid, int *status)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return explain_failure(words[0], errno, status);
    sigset_t all, mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &mask);
    /* If SIGCHLD were ignored, the program's status would be lost. */
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    earlier_oom_kills = count_oom_kills();

    *pid = program = fork();
    if (program == 0) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &mask, NULL);
        execvp(words[0], words);
        int failure = errno;
        _exit(write(report[1], &failure, sizeof(failure)) < 0 ? STATUS_CANNOT_RUN : 0);
    }
    int cause = program < 0 ? errno : 0;
    close(report[1]);
    if (program > 0) {
        let_go_of_descriptors();
        signal_witness_start(&witness, program);
        atexit(stop_witness);
        if (read(report[0], &cause, sizeof(cause)) > 0)
            waitpid(program, NULL, 0);
    }
    close(report[0]);
    return cause ? explain_failure(words[0], cause, status) : NULL;
}

static void raise_by_default(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

static bool is_for_program(const siginfo_t *signal)
{
    bool has_sender = signal->si_code <= 0;
    if (signal->si_signo == SIGCHLD && !has_sender)
        return false;
    bool went_to_group =
        witness.pid ? signal_witness_saw(&witness, signal->si_signo) : signal->si_code == SI_KERNEL;
    pid_t sender = has_sender ? signal->si_pid : 0;
    /* The tool is the sender of its own SIGPIPE and SIGXFSZ. */
    return !((went_to_group && getpgid(program) == getpgrp()) ||
             (sender && (sender == program || sender == getpid() || sender == witness.pid)));
}

/* `key` names a set of signals in the program's /proc/PID/status. */
static bool is_in_set(const char *key, int number)
{
    return process_status_number(program, key, 16) >> (number - 1) & 1;
}

static bool ends_program(int number)
{
    if (number == SIGCHLD || number == SIGCONT || number == SIGURG || number == SIGWINCH ||
        number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
        return false;
    bool is_handled = is_in_set("SigCgt", number) || is_in_set("SigBlk", number);
    return !is_in_set("SigIgn", number) &&
           (!is_handled || number == SIGTERM || number == SIGINT || number == SIGQUIT);
}

static void pass_on(const siginfo_t *signal)
{
    if (signal->si_code == SI_QUEUE)
        sigqueue(program, signal->si_signo, signal->si_value);
    else
        kill(program, signal->si_signo);
}

static bool has_ended(void)
{
    /* As a container's first process, the tool inherits every orphan. */
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid == witness.pid && !WIFSTOPPED(status))
            witness.pid = 0;
        if (pid != program)
            continue;
        if (!WIFSTOPPED(status)) {
            wait_status = status;
            signal_witness_stop(&witness);
            return true;
        }
        /* A shell takes back the terminal only when its own child stops. */
        signal_witness_continue_caller(&witness, true);
        raise_by_default(WSTOPSIG(status));
        signal_witness_continue_caller(&witness, false);
    }
    return false;
}

bool child_wait(uint64_t nanoseconds, void (*before_ending)(void))
{
    sigset_t all;
    sigfillset(&all);
    uint64_t now = process_now(), deadline = now + nanoseconds;
    do {
        struct timespec left = {(deadline - now) / NANOSECONDS_PER_SECOND,
                                (deadline - now) % NANOSECONDS_PER_SECOND};
        siginfo_t signal;
        if (sigtimedwait(&all, &signal, &left) < 0)
            continue;
        if (is_for_program(&signal)) {
            if (before_ending && ends_program(signal.si_signo))
                before_ending();
            pass_on(&signal);
        }
        if (signal.si_signo == SIGCHLD && has_ended())
            return true;
    } while ((now = process_now()) < deadline);
    return false;
}

int child_pass_to_daemon(pid_t daemon, uint64_t nanoseconds, void (*before_ending)(void))
{
    sigset_t all;
    sigfillset(&all);
    siginfo_t signal;
    const int number = sigtimedwait(&all, &signal, &(struct timespec){0, (long)nanoseconds});
    if (number == SIGTSTP)
        raise_by_default(number);
    if (number < 0 || number == SIGCHLD || number == SIGCONT || number == SIGTSTP ||
        (signal.si_code > 0 ? number != SIGINT && number != SIGQUIT : signal.si_pid == getpid()))
        return 0;
    program = daemon;
    if (ends_program(number))
        before_ending();
    pass_on(&signal);
    return number;
}

bool child_has_succeeded(void)
{
    return wait_status == 0;
}

bool child_was_killed(void)
{
    return WIFSIGNALED(wait_status);
}

const char *child_ending(void)
{
    const bool may_be_oom = child_was_killed() && WTERMSIG(wait_status) == SIGKILL &&
                            count_oom_kills() > earlier_oom_kills;
    return intern_format("%s%s", process_describe_ending(wait_status),
                         may_be_oom ? ", perhaps by the OOM killer, which struck while it ran"
                                    : "");
}

int child_pass_on_ending(void)
{
    if (!child_was_killed())
        return WEXITSTATUS(wait_status);
    /* A core of the tool would replace the program's. */
    prctl(PR_SET_DUMPABLE, 0);
    raise_by_default(WTERMSIG(wait_status));
    /* A container's first process cannot kill itself. */
    return STATUS_SIGNAL_BASE + WTERMSIG(wait_status);
}

static void on_interrupt(int number)
{
    (void)number;
    _exit(child_pass_on_ending());
}

void child_allow_interrupts(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        /* Ignoring it discards one that was meant for the program. */
        struct sigaction action = {.sa_handler = on_interrupt};
        if (signal(numbers[i], SIG_IGN) != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
        sigaddset(&set, numbers[i]);
    }
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}
