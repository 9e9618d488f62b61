/* It blocks in the way that the argument names until stdin has a byte, or for a set
 * time, and then checks that nothing has changed. */
#include "../shim/filter.h"

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <ucontext.h>

enum { MILLISECONDS = 1500, LARGE = 1 << 20 };

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1000 + (double)time.tv_nsec / 1e6;
}

static void announce(void)
{
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
    errno = EDOM;
}

static void in_read(void)
{
    char byte;
    announce();
    CHECK(read(STDIN_FILENO, &byte, 1) == 1 && errno == EDOM);
}

static void in_sleep(void)
{
    announce();
    double began = now();
    CHECK(usleep(MILLISECONDS * 1000) == 0 && errno == EDOM && now() - began >= MILLISECONDS);
}

static void in_poll(void)
{
    announce();
    CHECK(poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 100000) == 1 && errno == EDOM);
}

static void in_epoll(void)
{
    struct epoll_event event = {.events = EPOLLIN};
    int set = epoll_create1(0);
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
    announce();
    CHECK(epoll_wait(set, &event, 1, 100000) == 1 && errno == EDOM);
}

static void *epoll_and_exit(void *unused)
{
    in_epoll();
    exit(unused != NULL);
}

static void in_second_thread(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, epoll_and_exit, NULL) == 0);
    pthread_join(thread, NULL);
}

static void in_sigtimedwait(void)
{
    sigset_t set;
    sigfillset(&set);
    sigprocmask(SIG_BLOCK, &set, NULL);
    announce();
    CHECK(sigtimedwait(&set, NULL, &(struct timespec){100, 0}) == SIGUSR1 && errno == EDOM);
}

static void in_write(void)
{
    static char text[LARGE];
    announce();
    CHECK(write(STDOUT_FILENO, text, sizeof text) == sizeof text);
}

static void in_write_later(void)
{
    in_read();
    in_write();
}

static void with_dlerror(void)
{
    CHECK(!dlopen("/no/such/library", RTLD_NOW));
    in_read();
    const char *text = dlerror();
    CHECK(text && strstr(text, "/no/such/library"));
}

static void on_signal(int number)
{
    (void)number;
    in_read();
}

static void in_handler(void)
{
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_NODEFER}, NULL);
    raise(SIGUSR2);
}

static void in_socket(long milliseconds)
{
    int ends[2];
    char byte;
    const struct timeval timeout = {milliseconds / 1000, milliseconds % 1000 * 1000};
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    announce();
    double began = now();
    CHECK(recv(ends[0], &byte, 1, 0) == -1 && errno == EAGAIN &&
          now() - began >= (double)milliseconds);
}

static void in_long_socket(void)
{
    in_socket(100000);
}

static void in_short_socket(void)
{
    in_socket(MILLISECONDS);
}

/* What lies below the coroutine's small stack must stay as it is. */
static void in_coroutine(void)
{
    static char memory[64 << 10], zeros[sizeof memory - (16 << 10)];
    static ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack =
        (stack_t){.ss_sp = memory + sizeof zeros, .ss_size = sizeof memory - sizeof zeros};
    inner.uc_link = &outer;
    makecontext(&inner, in_read, 0);
    swapcontext(&outer, &inner);
    CHECK(memcmp(memory, zeros, sizeof zeros) == 0);
}

static void under_filter(int call)
{
    confine(&call, 1, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW, 0);
    in_poll();
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*block)(void);
    } ways[] = {{"read", in_read},          {"sleep", in_sleep},
                {"poll", in_poll},          {"epoll", in_epoll},
                {"write", in_write},        {"sigtimedwait", in_sigtimedwait},
                {"dlerror", with_dlerror},  {"write_later", in_write_later},
                {"handler", in_handler},    {"second_thread", in_second_thread},
                {"socket", in_long_socket}, {"short_socket", in_short_socket},
                {"coroutine", in_coroutine}};
    if (strcmp(words[1], "constructor") == 0)
        CHECK(dlopen(words[2], RTLD_NOW));
    else if (count > 2)
        under_filter((int)strtol(words[2], NULL, 10));
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        if (strcmp(words[1], ways[i].name) == 0)
            ways[i].block();
    return 0;
}
