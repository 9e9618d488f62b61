#include "process/gatherer.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/child.h"
#include "process/process.h"
#include "util/intern.h"

#define CHECK_GAP (100 * MILLISECOND)
/* The gatherer waits a second for its scan, and may be busy with a snapshot before that. */
#define LONGEST_SIGNAL_DELAY (1500 * MILLISECOND)

enum { MOST_STARTS = 3 };

/* Shared by the wrapper and the gatherer, and out of the program's reach. */
static struct shared {
    uint32_t signals, signals_served; /* the second is a futex */
    uint32_t has_saved;               /* a futex */
    pid_t daemon;
    uint32_t interrupts;
    bool has_ended, is_done;
    struct gatherer_ending ending;
} * shared;

static struct doorbell *bell;
static int channel = -1; /* this process's end of a socket */
static pid_t gatherer;
static pthread_t server;
static bool has_server;

static void *map_shared(size_t size, int file)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_SHARED | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

struct error *gatherer_prepare(struct doorbell **result)
{
    /* Sealed, so that no process can make the others fault by shortening it. */
    int file = memfd_create(DOORBELL_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0 || ftruncate(file, sizeof(*bell)) != 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) != 0 ||
        !(*result = bell = map_shared(sizeof(*bell), file)) ||
        !(shared = map_shared(sizeof(*shared), -1)))
        return error_new("cannot share memory with the program: %s", strerror(errno));
    pthread_mutexattr_t settings;
    pthread_mutexattr_init(&settings);
    pthread_mutexattr_setpshared(&settings, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&settings, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&bell->presence.mutex, &settings);
    pthread_mutex_lock(&bell->presence.mutex);
    setenv(DOORBELL_VARIABLE, intern_format("/proc/%d/fd/%d", getpid(), file), true);
    return NULL;
}

/* A number, and with it a descriptor if the number is not negative. */
struct packet {
    int number;
    struct iovec part;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
};

static struct cmsghdr *prepare_packet(struct packet *packet, int number)
{
    *packet = (struct packet){number, {&packet->number, sizeof(number)}, .control = {0}};
    packet->message = (struct msghdr){.msg_iov = &packet->part,
                                      .msg_iovlen = 1,
                                      .msg_control = packet->control,
                                      .msg_controllen = sizeof(packet->control)};
    return CMSG_FIRSTHDR(&packet->message);
}

static void *serve_openings(void *unused)
{
    for (int id; recv(channel, &id, sizeof(id), 0) == sizeof(id);) {
        char path[32];
        snprintf(path, sizeof(path), "/proc/%d/mem", id);
        int file = os_open(path, O_RDONLY, 0);
        struct packet packet;
        struct cmsghdr *rights = prepare_packet(&packet, file);
        *rights = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(file)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &file, sizeof(file));
        if (file < 0)
            packet.message.msg_controllen = 0;
        sendmsg(channel, &packet.message, MSG_NOSIGNAL);
        if (file >= 0)
            close(file);
    }
    return unused;
}

int gatherer_open_memory(int id)
{
    struct packet packet;
    const struct cmsghdr *rights = prepare_packet(&packet, -EACCES);
    if (send(channel, &id, sizeof(id), MSG_NOSIGNAL) < 0 ||
        recvmsg(channel, &packet.message, MSG_CMSG_CLOEXEC) <= 0 || !packet.message.msg_controllen)
        return -EACCES;
    memcpy(&id, CMSG_DATA(rights), sizeof(id));
    return id;
}

static _Noreturn void become_gatherer(pid_t wrapper, void (*gather)(void *), void *context)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != wrapper)
        _exit(0);
    prctl(PR_SET_NAME, "heapsamp-gather");
    child_disown();
    process_offer_to_oom_killer();
    gather(context);
    shared->is_done = true;
    exit(0);
}

static void start(void (*gather)(void *), void *context)
{
    int ends[2];
    const pid_t wrapper = getpid();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    gatherer = fork();
    close(ends[!gatherer]);
    channel = ends[!!gatherer];
    if (!gatherer)
        become_gatherer(wrapper, gather, context);
    has_server = gatherer > 0 && pthread_create(&server, NULL, serve_openings, NULL) == 0;
    if (!has_server)
        close(channel);
}

/* child_wait may have reaped it already. */
static bool is_running(int options)
{
    if (gatherer > 0 && waitpid(gatherer, NULL, options) == 0)
        return true;
    if (has_server) {
        pthread_join(server, NULL);
        close(channel);
    }
    gatherer = 0;
    has_server = false;
    return false;
}

static void wait_for_scan(void)
{
    const uint32_t served = __atomic_load_n(&shared->signals_served, __ATOMIC_ACQUIRE);
    __atomic_store_n(&shared->signals, served + 1, __ATOMIC_RELEASE);
    doorbell_raise(&bell->rings);
    if (gatherer > 0)
        doorbell_wait(&shared->signals_served, served, LONGEST_SIGNAL_DELAY);
}

bool gatherer_supervise(void (*gather)(void *context), void *context)
{
    int starts = 0;
    do {
        if (is_running(WNOHANG) || starts > MOST_STARTS)
            continue;
        if (starts)
            error_warn(
                "the process that scans and takes snapshots has died; the program runs on, %s",
                starts < MOST_STARTS ? "and another takes over" : "without them");
        if (starts++ < MOST_STARTS)
            start(gather, context);
        else
            __atomic_store_n(&bell->has_failed, true, __ATOMIC_RELAXED);
    } while (!child_wait(CHECK_GAP, wait_for_scan));

    shared->ending.was_killed = child_was_killed();
    shared->ending.has_succeeded = child_has_succeeded();
    snprintf(shared->ending.words, sizeof(shared->ending.words), "%s", child_ending());
    __atomic_store_n(&shared->has_ended, true, __ATOMIC_RELEASE);
    doorbell_raise(&bell->rings);
    if (!is_running(WNOHANG) && !shared->is_done)
        start(gather, context);
    while (!__atomic_load_n(&shared->has_saved, __ATOMIC_ACQUIRE) && is_running(WNOHANG)) {
        const pid_t daemon = __atomic_load_n(&shared->daemon, __ATOMIC_ACQUIRE);
        if (daemon)
            __atomic_add_fetch(&shared->interrupts,
                               child_pass_to_daemon(daemon, CHECK_GAP, wait_for_scan) == SIGINT,
                               __ATOMIC_RELAXED);
        else
            doorbell_wait(&shared->has_saved, false, CHECK_GAP);
    }
    child_allow_interrupts();
    is_running(0);
    if (!shared->is_done)
        error_warn("the process that summarises has died; the program %s", shared->ending.words);
    return shared->is_done;
}

const struct gatherer_ending *gatherer_wait(uint64_t nanoseconds,
                                            void (*before_signal)(void *context), void *context)
{
    if ((shared->daemon || !__atomic_load_n(&shared->has_ended, __ATOMIC_ACQUIRE)) &&
        __atomic_load_n(&shared->signals, __ATOMIC_ACQUIRE) == shared->signals_served)
        doorbell_wait(&bell->rings, __atomic_load_n(&bell->heard, __ATOMIC_RELAXED), nanoseconds);
    if (__atomic_load_n(&shared->signals, __ATOMIC_ACQUIRE) != shared->signals_served) {
        before_signal(context);
        doorbell_raise(&shared->signals_served);
    }
    return __atomic_load_n(&shared->has_ended, __ATOMIC_ACQUIRE) ? &shared->ending : NULL;
}

bool gatherer_stay_with(pid_t daemon)
{
    const bool stays = daemon && __atomic_load_n(&shared->interrupts, __ATOMIC_RELAXED) < 2;
    __atomic_store_n(&shared->daemon, stays ? daemon : 0, __ATOMIC_RELEASE);
    return stays;
}

void gatherer_allow_interrupts(void)
{
    doorbell_raise(&shared->has_saved);
}
