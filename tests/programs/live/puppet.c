/* Does what each argument says, and then what each line of stdin says, answering "done" to a line.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT_APART __attribute__((noipa))

static void *volatile sink;

const char *__asan_default_options(void)
{
    return "";
}

static KEPT_APART void leak_requests(int count)
{
    while (count--)
        sink = malloc(100000);
}

static KEPT_APART void fill_cache(void)
{
    static void *volatile cache;
    cache = malloc(30000000);
    (void)cache;
}

static KEPT_APART void last_words(void)
{
    sink = malloc(7654321);
}

static KEPT_APART void churn_buffers(int count)
{
    while (count--) {
        void *volatile block = malloc(1000000);
        free(block);
    }
}

/* Each bit of `path` picks one of two calls, so each path is a site. */
static KEPT_APART void *branch(unsigned path, int depth)
{
    void *volatile block;
    if (!depth) {
        block = malloc(64);
    } else if (path & 1) {
        block = branch(path >> 1, depth - 1);
        sink = NULL;
    } else {
        block = branch(path >> 1, depth - 1);
    }
    return block;
}

static KEPT_APART void *busy_worker(void *seed)
{
    void *held[64] = {0};
    for (unsigned state = (unsigned long)seed;;) {
        unsigned choice = rand_r(&state);
        free(held[choice % 64]);
        held[choice % 64] = branch(choice >> 8, 4);
    }
    return NULL;
}

static KEPT_APART void *paced_worker(void *name)
{
    prctl(PR_SET_NAME, name);
    for (;; usleep(5000))
        churn_buffers(1);
    return NULL;
}

static void start(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work, argument);
}

static void note_signal(int number)
{
    char line[] = {'s', 'i', 'g', '0' + number / 10, '0' + number % 10, '\n'};
    if (write(STDOUT_FILENO, line, sizeof line) < 0)
        _exit(98);
}

static void end(const char *how, int number)
{
    last_words();
    if (strcmp(how, "exit") == 0)
        exit(number);
    if (strcmp(how, "raw-exit") == 0)
        syscall(SYS_exit_group, number);
    if (strcmp(how, "abort") == 0)
        abort();
    if (strcmp(how, "segv") == 0)
        *(volatile int *)(long)number = 0; /* NOLINT(clang-analyzer-core.NullDereference) */
    if (strcmp(how, "kill") == 0)
        raise(SIGKILL);
    exit(97);
}

static void obey(char *order)
{
    char *text = strchr(order, '=');
    if (text)
        *text++ = '\0';
    int number = text ? atoi(text) : 0;
    if (strcmp(order, "pid") == 0) {
        printf("%d\n", getpid());
    } else if (strcmp(order, "leak") == 0) {
        leak_requests(number);
    } else if (strcmp(order, "drip") == 0) {
        for (; number--; usleep(5000))
            leak_requests(1);
    } else if (strcmp(order, "cache") == 0) {
        fill_cache();
    } else if (strcmp(order, "churn") == 0) {
        churn_buffers(number);
    } else if (strcmp(order, "sites") == 0) {
        for (int i = 0; i < number; i++)
            sink = branch(i, 14);
    } else if (strcmp(order, "busy") == 0) {
        for (long i = 0; i < number; i++)
            start(busy_worker, (void *)i);
    } else if (strcmp(order, "worker") == 0 && text) {
        start(paced_worker, strdup(text));
    } else if (strcmp(order, "catch") == 0) {
        signal(number, note_signal);
    } else if (strcmp(order, "hide") == 0) {
        prctl(PR_SET_DUMPABLE, 0);
    } else if (strcmp(order, "close-output") == 0) {
        close(STDOUT_FILENO);
    } else if (strcmp(order, "exec") == 0) {
        execl(text ?: "/proc/self/exe", "puppet", "pid", NULL);
    } else if (strcmp(order, "child") == 0 && text) {
        if (fork() == 0)
            end(text, 0);
        wait(NULL);
    } else {
        end(order, number);
    }
    fflush(stdout);
}

int main(int count, char **words)
{
    for (int i = 1; i < count; i++)
        obey(words[i]);
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\n")] = '\0';
        obey(line);
        puts("done");
        fflush(stdout);
    }
    return 0;
}
