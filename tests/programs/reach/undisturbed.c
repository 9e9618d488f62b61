/* Waits in every way that a stop could disturb, and moves pointers with realloc, while the test has
 * it scanned. It checks that it saw nothing.
 */
#include "../shim/scenario.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>

enum { WAIT_MS = 700, BYTES = 1 << 20, STEP = 16 << 10, MOVED = 4000 };

static const struct timespec WAIT = {0, WAIT_MS * 1000000L};
static int unfinished;
static unsigned char pattern[BYTES];

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void in_epoll(void)
{
    struct epoll_event event;
    CHECK(epoll_wait(epoll_create1(0), &event, 1, WAIT_MS) == 0);
}

static void in_sigtimedwait(void)
{
    sigset_t none;
    sigemptyset(&none);
    CHECK(sigtimedwait(&none, NULL, &WAIT) == -1 && errno == EAGAIN);
}

static void in_sleep(void)
{
    CHECK(nanosleep(&WAIT, NULL) == 0);
}

static void in_poll(void)
{
    CHECK(poll(NULL, 0, WAIT_MS) == 0);
}

/* A child moves the pattern slowly, so that the parent's one call lasts. */
static pid_t start_peer(int ends[2], bool peer_reads)
{
    pid_t peer = fork();
    if (peer)
        return peer;
    for (size_t done = 0; done < BYTES; usleep(WAIT_MS * 1000 / (BYTES / STEP) * 3 / 2)) {
        unsigned char part[STEP];
        size_t size = BYTES - done < STEP ? BYTES - done : STEP;
        ssize_t length =
            peer_reads ? read(ends[0], part, size) : write(ends[1], pattern + done, size);
        CHECK(length > 0 && (!peer_reads || memcmp(part, pattern + done, (size_t)length) == 0));
        done += (size_t)length;
    }
    _exit(0);
}

static void in_write(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    pid_t peer = start_peer(ends, true);
    CHECK(write(ends[1], pattern, BYTES) == BYTES);
    reap(peer);
}

static void in_sendmsg(void)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid_t peer = start_peer(ends, true);
    struct iovec parts[] = {
        {pattern, 5}, {pattern + 5, 0}, {pattern + 5, 399995}, {pattern + 400000, BYTES - 400000}};
    CHECK(sendmsg(ends[1], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 4}, 0) == BYTES);
    reap(peer);
}

static void in_recv(void)
{
    static unsigned char received[BYTES];
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid_t peer = start_peer(ends, false);
    CHECK(recv(ends[0], received, BYTES, MSG_WAITALL) == BYTES);
    CHECK(memcmp(received, pattern, BYTES) == 0);
    reap(peer);
}

/* These never sleep, but the kernel looks for signals after each page. */
static void in_long_reads(void)
{
    static char buffer[BYTES];
    const struct iovec halves[] = {{buffer, BYTES / 2}, {buffer + BYTES / 2, BYTES / 2}};
    int zeros = open("/dev/zero", O_RDONLY), noise = open("/dev/urandom", O_RDONLY);
    for (long end = now_ms() + WAIT_MS; now_ms() < end;) {
        CHECK(getrandom(buffer, BYTES, 0) == BYTES && readv(noise, halves, 2) == BYTES);
        CHECK(read(noise, buffer, BYTES) == BYTES && pread(zeros, buffer, BYTES, 0) == BYTES);
        CHECK(!buffer[0] && memcmp(buffer, buffer + 1, BYTES - 1) == 0);
    }
}

static void in_long_copies(void)
{
    int from = memfd_create("from", 0), to = memfd_create("to", 0);
    CHECK(write(from, pattern, BYTES) == BYTES);
    const void *copy = mmap(NULL, 2 * BYTES, PROT_READ, MAP_SHARED, to, 0);
    for (long end = now_ms() + WAIT_MS; now_ms() < end;) {
        off_t sent = 0, copied = 0;
        CHECK(ftruncate(to, 0) == 0 && lseek(to, 0, SEEK_SET) == 0);
        CHECK(sendfile(to, from, &sent, BYTES) == BYTES && sent == BYTES);
        CHECK(copy_file_range(from, &copied, to, NULL, SIZE_MAX / 2, 0) == BYTES);
        CHECK(memcmp((const char *)copy + BYTES, pattern, BYTES) == 0);
    }
}

static const struct scenario WAITS[] = {
    SCENARIO(in_epoll), SCENARIO(in_sigtimedwait), SCENARIO(in_sleep),
    SCENARIO(in_poll),  SCENARIO(in_write),        SCENARIO(in_sendmsg),
    SCENARIO(in_recv),  SCENARIO(in_long_reads),   SCENARIO(in_long_copies)};
enum { WAIT_COUNT = sizeof WAITS / sizeof *WAITS };

static void *do_wait(void *scenario)
{
    long began = now_ms();
    ((const struct scenario *)scenario)->act();
    CHECK(now_ms() - began >= WAIT_MS - 1);
    __atomic_fetch_sub(&unfinished, 1, __ATOMIC_SEQ_CST);
    return NULL;
}

static void *move_list(void *unused)
{
    void **list = malloc(MOVED * sizeof *list);
    for (int i = 0; i < MOVED; i++)
        list[i] = malloc(16);
    for (size_t round = 0; __atomic_load_n(&unfinished, __ATOMIC_SEQ_CST); round++) {
        void *obstacle = keep(malloc(40000));
        list = realloc(list, MOVED * sizeof *list * (1 + round % 3));
        free(obstacle);
    }
    for (int i = 0; i < MOVED; i++)
        free(list[i]);
    free(list);
    return unused;
}

static void prepare(void)
{
    for (size_t i = 0; i < BYTES; i++)
        pattern[i] = (unsigned char)(i * 2654435761U >> 13);
}

static void check_no_child(void)
{
    CHECK(wait(NULL) == -1 && errno == ECHILD);
}

static void together(void)
{
    prepare();
    pthread_t threads[WAIT_COUNT + 1];
    unfinished = WAIT_COUNT;
    for (int i = 0; i < WAIT_COUNT; i++)
        threads[i] = start(do_wait, (void *)&WAITS[i]);
    threads[WAIT_COUNT] = start(move_list, NULL);
    for (int i = 0; i <= WAIT_COUNT; i++)
        join(threads[i]);
    check_no_child();
}

static void *churn_for_a_while(void *unused)
{
    for (long end = now_ms() + WAIT_MS; now_ms() < end; usleep(1000))
        churn(10);
    return unused;
}

static void threads(void)
{
    pthread_t first = start(churn_for_a_while, NULL), second = start(churn_for_a_while, NULL);
    join(first);
    join(second);
}

/* A scan must send no signal, and must not hold a closed pipe open. */
static void childless(void)
{
    sigset_t child, pending;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    for (long end = now_ms() + WAIT_MS; now_ms() < end;) {
        int ends[2];
        char byte;
        CHECK(pipe2(ends, O_NONBLOCK) == 0);
        churn(100);
        CHECK(close(ends[1]) == 0 && read(ends[0], &byte, 1) == 0 && close(ends[0]) == 0);
        check_no_child();
    }
    CHECK(sigpending(&pending) == 0 && !sigismember(&pending, SIGCHLD));
}

static void *churn_on(void *unused)
{
    while (!unused)
        churn(100);
    return unused;
}

/* Execs itself as often as its argument is long. The last one's exec fails. */
static void replaced(void)
{
    const char *turns = scenario_arguments[0];
    CHECK(waitpid(-1, NULL, __WALL | WNOHANG) == -1 && errno == ECHILD);
    start(churn_on, NULL);
    leak(8, 1 << 16); /* enough for a snapshot at the exec, which takes time */
    execl(*turns ? "/proc/self/exe" : "/", "undisturbed", "replaced", turns + 1, NULL);
    CHECK(!*turns);
}

SCENARIOS(SCENARIO(together), SCENARIO(threads), SCENARIO(childless), SCENARIO(replaced))
