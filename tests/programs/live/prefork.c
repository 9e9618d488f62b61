/* A master with workers, steered by lines on stdin. It answers each with a pid once it is done.
 *
 *   fork KIND    starts a worker: leaky, odd (which leaks elsewhere) or tidy
 *   spawn KIND   the same, through exec
 *   drop, jail   later workers become `nobody`, or change their root to ./jail
 *   work         each worker serves some requests
 *   daemon       the master goes into the background
 *
 * At the end of its input, the workers exit and then the master. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_WORKERS = 8, REQUESTS = 50, REQUEST_BYTES = 20000, NOBODY = 65534 };

static int channels[MOST_WORKERS], worker_count;
static bool drops, jails;
static char *title;
void *volatile last;

__attribute__((noinline)) void lose_request(void)
{
    last = memset(malloc(REQUEST_BYTES), 1, REQUEST_BYTES);
}

__attribute__((noinline)) void lose_reply(void)
{
    last = memset(malloc(REQUEST_BYTES), 2, REQUEST_BYTES);
}

static _Noreturn void be_worker(const char *given)
{
    const char kind = *given;
    snprintf(title, strlen(title) + 1, "%-*s", (int)strlen(title), "prefork: worker");
    if ((jails && (chroot("jail") || chdir("/"))) || (drops && (setgid(NOBODY) || setuid(NOBODY))))
        exit(1);
    for (char order = 0; write(0, &order, 1) == 1 && read(0, &order, 1) == 1;) {
        for (int i = 0; i < REQUESTS; i++) {
            (kind == 'o' ? lose_reply : lose_request)();
            if (kind == 't')
                free(last);
        }
    }
    exit(0);
}

static void wait_for_worker(int channel)
{
    char done;
    if (read(channel, &done, 1) != 1)
        exit(1);
}

static pid_t start_worker(const char *kind, bool execs)
{
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    channels[worker_count++] = ends[0];
    const pid_t pid = fork();
    if (!pid) {
        dup2(ends[1], 0);
        close(ends[1]);
        for (int i = 0; i < worker_count; i++)
            close(channels[i]);
        if (execs)
            execl(title, title, kind, NULL);
        be_worker(kind);
    }
    close(ends[1]);
    wait_for_worker(ends[0]);
    return pid;
}

static void become_daemon(void)
{
    int ready[2];
    char nothing;
    if (pipe(ready) || (fork() && !close(ready[1]) && !read(ready[0], &nothing, 1)))
        exit(0);
    setsid();
    close(ready[1]);
}

int main(int count, char **words)
{
    title = words[0];
    if (count > 1)
        be_worker(words[1]);
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IONBF, 0);
    puts("ready");
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        pid_t worker = 0;
        drops |= !strcmp(line, "drop\n");
        jails |= !strcmp(line, "jail\n");
        if (!strcmp(line, "daemon\n"))
            become_daemon();
        if (strchr(line, ' '))
            worker = start_worker(strchr(line, ' ') + 1, *line == 's');
        for (int i = 0; i < worker_count && !strcmp(line, "work\n"); i++)
            if (write(channels[i], "w", 1) == 1)
                wait_for_worker(channels[i]);
        printf("%d\n", worker ?: getpid());
    }
    for (int i = 0; i < worker_count; i++)
        close(channels[i]);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
