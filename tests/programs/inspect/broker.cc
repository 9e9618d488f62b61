// A service whose state is a local of main, in libstdc++'s containers. Each line of input makes one
// of them grow.
#include <cstdlib>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unistd.h>
#include <unordered_map>
#include <vector>

#ifdef BUMP_ALLOCATOR
#include <sys/mman.h>

extern "C" void *malloc(size_t size)
{
    static char *next;
    if (!next)
        next = static_cast<char *>(
            mmap(nullptr, 64 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    return __atomic_fetch_add(&next, (size + 31) & -16UL, __ATOMIC_RELAXED);
}

extern "C" void *calloc(size_t count, size_t size)
{
    void *(*volatile allocate)(size_t) = malloc;
    return allocate(count * size);
}

extern "C" void free(void *) {}
#endif

namespace mq
{
struct Message {
    virtual ~Message() = default;
    std::string body = std::string(100, 'm');
};

struct Urgent : Message {
    long deadline[4] = {};
};

struct Worker {
    long id = 0;
    std::deque<std::unique_ptr<Message>> replies;
};

struct Topic {
    std::vector<double> rates = std::vector<double>(20);
};

struct Peer {
    std::shared_ptr<Peer> other;
};

struct Draft {
    virtual ~Draft() = default;
};

struct Clock {
    virtual ~Clock() = default;
};

// Begins with a virtual table that is not its own.
struct Lease {
    Clock clock;
    long terms[20] = {};
};

struct Broker {
    std::vector<Worker> workers = std::vector<Worker>(4);
    std::map<int, Topic> topics;
    std::unordered_map<long, long> offsets;
    std::list<long> log;
    std::vector<Draft *> drafts;
#ifdef LEASED
    void *lease = new Lease;
#endif
};
} // namespace mq

static __attribute__((noinline)) void fill(mq::Broker &broker)
{
    broker.drafts.reserve(100);
    for (int i = 0; i < 100; i++)
        broker.drafts.push_back(new mq::Draft);
    // Only the vector's spare room still points to the others.
    broker.drafts.resize(40);
    for (int i = 0; i < 2000; i++)
        broker.workers[i % 4].replies.emplace_back(i % 2 ? new mq::Message : new mq::Urgent);
    for (int i = 0; i < 300; i++) {
        broker.topics[i];
        broker.offsets[i] = i;
        broker.log.push_back(i);
    }
    for (int i = 0; i < 50; i++) {
        auto peer = std::make_shared<mq::Peer>();
        peer->other = peer;
    }
}

static __attribute__((noinline)) void wipe_stack()
{
    char frames[1 << 15];
    explicit_bzero(frames, sizeof frames);
}

// The string is as if destroyed but stays in scope, and its memory becomes the only holder of other
// blocks.
static __attribute__((noinline)) void serve(mq::Broker &broker)
{
    std::string dead(200, 'd');
    asm volatile("" : : "r"(&dead) : "memory");
    operator delete(&dead[0]);
    void **volatile reused = static_cast<void **>(calloc(1, 8));
    *reused = operator new(201);
    static_cast<void **>(*reused)[20] = calloc(1, 700);
    wipe_stack();
    for (char byte; write(STDOUT_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &byte, 1) == 1;)
        for (int i = 0; i < 1000; i++)
            broker.log.push_back(i);
    _exit(!reused);
}

int main()
{
    auto broker = std::make_unique<mq::Broker>();
    fill(*broker);
    wipe_stack();
    serve(*broker);
}
