/* One thread works while another waits for it, in one of many ways. The worker starts only when the
 * waiter is asleep, so what the waiter owes does not depend on the machine's load.
 *
 * usage: handoff WAY */
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include "../progress.h"
#include "burn.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t semaphore, is_ready;
static int pipe_ends[2], is_done;
static const char *way;
static pid_t waiter;

static bool is(const char *name)
{
    return strcmp(way, name) == 0;
}

static bool is_waiter_asleep(void)
{
    char path[64], text[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", waiter);
    int file = open(path, O_RDONLY);
    if (file < 0) /* A forked worker has outlived the waiter. */
        _exit(1);
    bool is_asleep = read(file, text, sizeof text - 1) > 0 && strstr(text, ") S ");
    close(file);
    return is_asleep;
}

static void work(void)
{
    while (!is_waiter_asleep())
        usleep(200);
    burn(20); /* work */
}

static void *work_and_wake(void *unused)
{
    if (is("mutex"))
        pthread_mutex_lock(&mutex);
    if (is("rwlock"))
        pthread_rwlock_wrlock(&rwlock);
    sem_post(&is_ready);
    work();
    if (!is("mutex"))
        pthread_mutex_lock(&mutex);
    __atomic_store_n(&is_done, true, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&condition);
    syscall(SYS_futex, &is_done, FUTEX_WAKE_PRIVATE, 1);
    if (is("rwlock"))
        pthread_rwlock_unlock(&rwlock);
    if (is("barrier"))
        pthread_barrier_wait(&barrier);
    if (is("semaphore"))
        sem_post(&semaphore);
    if ((is("pipe") || is("fortified")) && write(pipe_ends[1], "", 1) != 1)
        _exit(1);
    return unused;
}

ssize_t __read_chk(int file, void *buffer, size_t count, size_t room);

static void wait_once(void)
{
    char byte;
    struct timespec soon;
    clock_gettime(CLOCK_REALTIME, &soon);
    soon.tv_nsec = soon.tv_nsec < 995000000 ? soon.tv_nsec + 5000000 : 999999999;
    if (is("mutex") && !pthread_mutex_lock(&mutex))
        pthread_mutex_unlock(&mutex);
    if (is("rwlock") && !pthread_rwlock_rdlock(&rwlock))
        pthread_rwlock_unlock(&rwlock);
    if (is("condition") && !pthread_mutex_lock(&mutex)) {
        while (!is_done)
            pthread_cond_wait(&condition, &mutex);
        pthread_mutex_unlock(&mutex);
    }
    if (is("barrier"))
        pthread_barrier_wait(&barrier);
    if (is("semaphore"))
        sem_wait(&semaphore);
    if (is("futex"))
        syscall(SYS_futex, &is_done, FUTEX_WAIT_PRIVATE, 0, NULL);
    if (is("pipe") && read(pipe_ends[0], &byte, 1) != 1)
        _exit(1);
    if (is("fortified") && __read_chk(pipe_ends[0], &byte, 1, sizeof byte) != 1)
        _exit(1);
    if (is("sleep"))
        usleep(5000);
    if (is("poll"))
        poll(NULL, 0, 5);
    if (is("timeout"))
        sem_timedwait(&semaphore, &soon);
}

static int work_alone(void *unused)
{
    work();
    return unused != NULL;
}

static void run_round(void)
{
    if (is("fork")) {
        pid_t child = fork();
        if (child == 0)
            _exit(work_alone(NULL));
        waitpid(child, NULL, 0);
    } else if (is("c11")) {
        thrd_t worker;
        thrd_create(&worker, work_alone, NULL);
        thrd_join(worker, NULL);
    } else {
        pthread_t worker;
        is_done = false;
        pthread_create(&worker, NULL, work_and_wake, NULL);
        sem_wait(&is_ready);
        do
            wait_once();
        while (!is("join") && !__atomic_load_n(&is_done, __ATOMIC_ACQUIRE));
        pthread_join(worker, NULL);
    }
}

int main(int count, char **words)
{
    way = words[count - 1];
    waiter = getpid();
    /* As servers do for their workers. */
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_barrier_init(&barrier, NULL, 2);
    sem_init(&semaphore, 0, 0);
    sem_init(&is_ready, 0, 0);
    if (pipe(pipe_ends) != 0)
        return 1;
    for (;;) {
        run_round();
        COZ_PROGRESS_NAMED("round");
    }
}
