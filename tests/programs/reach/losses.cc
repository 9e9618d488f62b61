// Loses and holds known amounts, in the shapes that real leaks have.
#include "../shim/scenario.h"

#include <map>
#include <memory>
#include <string>
#include <sys/mman.h>
#include <vector>

struct Session {
    char name[120];
};

// It is never destroyed, so that it still holds its blocks at exit.
union Sessions {
    std::map<int, Session> map;
    Sessions() noexcept : map() {}
    ~Sessions() {}
} g_sessions;

static thread_local std::vector<char> *volatile t_buffer;

struct Record {
    char *name;
    char *notes[3];
};

NOINLINE static void *make_record()
{
    return keep(malloc(sizeof(Record)));
}

NOINLINE static char *make_name()
{
    return static_cast<char *>(keep(malloc(50)));
}

NOINLINE static char *make_note()
{
    return static_cast<char *>(keep(malloc(700)));
}

SITE(lose_record)
{
    auto *record = static_cast<Record *>(make_record());
    record->name = make_name();
    for (char *&note : record->notes)
        note = make_note();
    keep(record);
}

struct Peer {
    std::shared_ptr<Peer> other;
    char body[100];
};

SITE(lose_cycle)
{
    auto first = std::make_shared<Peer>();
    first->other = std::make_shared<Peer>();
    first->other->other = first;
    keep(first.get());
}

SITE(open_session)
{
    g_sessions.map[static_cast<int>(g_sessions.map.size())].name[0] = 1;
}

SITE(fill_thread_buffer)
{
    t_buffer = new std::vector<char>(5000);
    keep(t_buffer);
}

// A buffer that is freed full of pointers, and comes back half empty, would keep them all alive.
static void *volatile buffers[3];

SITE(lose_behind_a_buffer)
{
    int place = 0;
    for (size_t size : {400, 6000, 60000}) {
        auto **list = static_cast<void **>(malloc(size));
        for (size_t i = 0; i < size / sizeof *list; i += 25)
            list[i] = make_name();
        free(keep(list));
        buffers[place++] = malloc(size);
    }
}

static void *lose_in_thread(void *unused)
{
    leak(100, 300);
    return unused;
}

NOINLINE static void shapes()
{
    for (int i = 0; i < 2000; i++) {
        lose_record();
        lose_cycle();
        open_session();
        churn(3);
    }
    lose_behind_a_buffer();
    fill_thread_buffer();
    join(start(lose_in_thread, nullptr));
}

static std::vector<void *> kept;

SITE(untouched)
{
    for (size_t size = 16 << 10; size <= 64 << 20; size *= 4)
        for (int i = 0; i < 8; i++)
            kept.push_back(malloc(size));
}

SITE(touched)
{
    kept.push_back(memset(malloc(8 << 20), 1, 8 << 20));
}

SITE(reserve)
{
    void *area = mmap(nullptr, 1 << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(area != MAP_FAILED && mprotect(area, 4 << 20, PROT_READ | PROT_WRITE) == 0);
    memset(area, 1, 4 << 20);
}

SITE(pin)
{
    kept.push_back(malloc(24));
}

static void pages()
{
    kept.reserve(1000);
    untouched();
    touched();
    reserve();
    std::vector<void *> passing(400);
    for (void *&block : passing) {
        block = memset(malloc(50000), 1, 50000);
        pin();
    }
    for (void *block : passing)
        free(block);
}

SITE(lose_ten)
{
    leak(10, 100);
}

SITE(hold_until_the_end)
{
    kept.push_back(malloc(3000));
}

// Acts on each line of the test's, and waits for the next without allocating.
static void on_demand()
{
    for (int i = 0; i < 3; i++) {
        lose_ten();
        hold_until_the_end();
        meet_test();
    }
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void on_demand_with_a_thread()
{
    start(idle, nullptr);
    on_demand();
}

static void never_allocating()
{
    lose_ten();
    CHECK(write(1, "ready\n", 6) == 6);
    for (double sum = 0, count = 0;; count++) {
        sum += *static_cast<volatile double *>(keep(&count)) * 0 + 1;
        CHECK(sum == count + 1);
    }
}

static void in_a_child()
{
    start(idle, nullptr);
    pid_t child = fork();
    if (!child) {
        lose_ten();
        exit(0);
    }
    reap(child);
}

static void large()
{
    for (int i = 0; i < 2000000; i++)
        kept.push_back(malloc(8));
    lose_ten();
    meet_test();
}

static void *volatile g_text, *volatile g_table;

NOINLINE static void *make_table()
{
    return keep(malloc(100000));
}

NOINLINE static void *box(void *content)
{
    void **block = static_cast<void **>(keep(malloc(sizeof content)));
    *block = content;
    return block;
}

// The way to the table is shorter through a number that happens to lie within it.
static void coincidence()
{
    char *table = static_cast<char *>(make_table());
    g_text = box(table + 54321);
    g_table = box(box(box(table)));
}

SCENARIOS(SCENARIO(shapes), SCENARIO(coincidence), SCENARIO(pages), SCENARIO(on_demand),
          SCENARIO(on_demand_with_a_thread), SCENARIO(never_allocating), SCENARIO(in_a_child),
          SCENARIO(large))
