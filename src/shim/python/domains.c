#include "shim/python/domains.h"

#include <string.h>

/* PyMemAllocatorDomain counts from this one, which is malloc's. */
enum { RAW_DOMAIN = 0 };

struct python_allocator domains_real[DOMAINS];
static const struct python_allocator *wrappers;
static bool is_wrapped[DOMAINS];
static void *settled[DOMAINS]; /* each domain's malloc, as domains_wrap left it */

/* From 3.12 on, Python's functions for its allocators take a lock. If a thread held that at a fork,
 * the child would hang. So they serve only to find the table that they guard, in _PyRuntime. Older
 * versions have neither the lock nor the table there. */
static struct python_allocator *table;
static bool has_searched;

void domains_connect(const struct python_allocator all[DOMAINS])
{
    wrappers = all;
}

static void read_allocator(int domain, struct python_allocator *allocator)
{
    if (table)
        *allocator = table[domain];
    else
        interpreter.get_allocator(domain, allocator);
}

static struct python_allocator allocator_of(int domain)
{
    struct python_allocator allocator;
    read_allocator(domain, &allocator);
    return allocator;
}

static void set_allocator(int domain, const struct python_allocator *allocator)
{
    if (table)
        table[domain] = *allocator;
    else
        interpreter.set_allocator(domain, allocator);
}

static struct python_allocator *find_table(void)
{
    struct python_allocator all[1 + DOMAINS];
    for (int domain = 0; domain < 1 + DOMAINS; domain++)
        interpreter.get_allocator(domain, &all[domain]);
    for (size_t at = 0; at + sizeof all <= interpreter.runtime_size; at += sizeof(void *))
        if (memcmp((void *)(interpreter.runtime + at), all, sizeof all) == 0)
            return (struct python_allocator *)(interpreter.runtime + at);
    return NULL;
}

/* Python's own allocators have no context, but its hooks, such as tracemalloc's, do. */
static bool wraps_nothing(const struct python_allocator *allocator)
{
    return !allocator->context && interpreter_has_code_at((uintptr_t)allocator->malloc);
}

static void wrap(enum domain domain)
{
    struct python_allocator present = allocator_of(RAW_DOMAIN + 1 + (int)domain);
    /* Another hook may wrap ours. Wrapping that hook would make ours call itself. */
    if (is_wrapped[domain] && !wraps_nothing(&present))
        return;
    if (wraps_nothing(&present) && present.malloc == allocator_of(RAW_DOMAIN).malloc)
        return;
    struct python_allocator wrapper = wrappers[domain];
    wrapper.context = present.context;
    domains_real[domain] = present;
    __atomic_store_n(&is_wrapped[domain], true, __ATOMIC_SEQ_CST);
    set_allocator(RAW_DOMAIN + 1 + (int)domain, &wrapper);
}

void domains_wrap(void)
{
    if (!has_searched)
        table = find_table();
    has_searched = true;
    for (enum domain domain = 0; wrappers && domain < DOMAINS; domain++) {
        /* Every sample asks, and nearly always nothing has changed. */
        struct python_allocator present;
        read_allocator(RAW_DOMAIN + 1 + (int)domain, &present);
        if (present.malloc == settled[domain])
            continue;
        wrap(domain);
        settled[domain] = allocator_of(RAW_DOMAIN + 1 + (int)domain).malloc;
    }
}

void domains_unwrap(void)
{
    memset(settled, 0, sizeof settled);
    for (int domain = 0; domain < DOMAINS; domain++) {
        if (is_wrapped[domain] &&
            allocator_of(RAW_DOMAIN + 1 + domain).malloc == wrappers[domain].malloc) {
            set_allocator(RAW_DOMAIN + 1 + domain, &domains_real[domain]);
            __atomic_store_n(&is_wrapped[domain], false, __ATOMIC_RELAXED);
        }
    }
}

void domains_forget(void)
{
    memset(settled, 0, sizeof settled);
    table = NULL;
    has_searched = false;
    for (int domain = 0; domain < DOMAINS; domain++)
        __atomic_store_n(&is_wrapped[domain], false, __ATOMIC_RELAXED);
}

bool domains_are_wrapped(void)
{
    return __atomic_load_n(&is_wrapped[DOMAIN_OBJECT], __ATOMIC_RELAXED);
}
