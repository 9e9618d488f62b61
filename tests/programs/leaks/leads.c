/* Leaks whose fix is far from their allocation, and rare ones from awkward stacks. The argument
 * names the one to run; with a second, the program then prints its pid and waits for input. */
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noclone))
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

enum { ROUNDS = 20000 };

struct order {
    long number;
    char *customer, *note;
};

KEEP static struct order *open_order(long number)
{
    struct order *order = calloc(1, sizeof *order);
    order->number = number;
    order->customer = malloc(50);
    snprintf(order->customer, 50, "\"secret\"\t%ld", number % 10 * 111);
    free(strdup(order->customer));
    return order;
}

KEEP static void annotate(struct order *order)
{
    order->note = calloc(1, 70);
}

KEEP static void rename_customer(struct order *order)
{
    order->customer = strdup("someone else");
}

KEEP static void close_order(struct order *order)
{
    free(order->customer);
    free(order); /* forgets the note */
}

static void forget_a_member(void)
{
    for (long i = 0; i < ROUNDS; i++) {
        struct order *order = open_order(i);
        if (i % 2)
            annotate(order);
        close_order(order);
    }
}

static void lose_nothing(void)
{
    for (long i = 0; i < ROUNDS; i++)
        close_order(open_order(i));
}

static void overwrite_rarely(void)
{
    for (long i = 0; i < ROUNDS; i++) {
        struct order *order = open_order(i);
        if (i % 50 == 0)
            rename_customer(order);
        close_order(order);
    }
}

static void overwrite_a_member(void)
{
    for (long i = 0; i < ROUNDS; i++) {
        struct order *order = open_order(i);
        if (i % 2)
            rename_customer(order);
        close_order(order);
    }
}

KEEP static void add_cell(char ***cells, int count)
{
    char *cell = malloc(30);
    *cells = realloc(*cells, (count + 1) * sizeof **cells);
    (*cells)[count] = cell;
}

static void overwrite_in_a_grown_array(void)
{
    static volatile int length = 4; /* or the loop would be unrolled into four call sites */
    for (long i = 0; i < ROUNDS; i++) {
        char **cells = NULL;
        for (int cell = 0; cell < length; cell++)
            add_cell(&cells, cell);
        cells[0] = strdup("another");
        USE(cells);
        for (int cell = 0; cell < length; cell++)
            free(cells[cell]);
        free(cells);
    }
}

KEEP static void consume(char **batch)
{
    char *job = *batch;
    free(batch);
    if (job[0] % 10)
        free(job);
    USE(job);
}

/* Every job outlives its batch, so that does not set the lost ones apart. */
static void skip_a_free(void)
{
    for (long i = 0; i < ROUNDS; i++) {
        char **batch = malloc(40);
        *batch = malloc(90);
        **batch = (char)(i % 10);
        consume(batch);
    }
}

KEEP static void drop_row(char **cells)
{
    free(cells);
}

static void forget_the_elements(void)
{
    for (long i = 0; i < ROUNDS / 10; i++) {
        char **cells = malloc(40 * sizeof *cells);
        for (int cell = 0; cell < 40; cell++)
            cells[cell] = malloc(30);
        USE(cells);
        drop_row(cells);
    }
}

KEEP static void log_closing(void)
{
    USE(malloc(50));
}

KEEP static void close_noisily(struct order *order)
{
    free(order->customer);
    log_closing(); /* is given the customer's address */
    USE(order);
    free(order);
}

static void dangle(void)
{
    for (long i = 0; i < ROUNDS; i++)
        close_noisily(open_order(i));
}

static void dangle_when_old(void)
{
    static struct order *orders[1000];
    for (long i = 0; i < ROUNDS; i++) {
        if (orders[i % 1000])
            close_noisily(orders[i % 1000]);
        orders[i % 1000] = open_order(i);
    }
}

KEEP static void run_job(char *job, int number)
{
    if (number != 3)
        free(job);
    USE(job);
}

KEEP static void drop_queue(char **queue)
{
    free(queue);
    USE(0);
}

/* The queue still points to all the jobs that were taken from it. */
static void leave_stale_slots(void)
{
    for (long i = 0; i < ROUNDS / 10; i++) {
        char **queue = malloc(10 * sizeof *queue);
        for (int job = 0; job < 10; job++)
            queue[job] = malloc(30);
        USE(queue);
        for (int job = 0; job < 10; job++)
            run_job(queue[job], job);
        drop_queue(queue);
    }
}

KEEP static void count_reallocs(struct order *order)
{
    order->number = 0;
    USE(order);
    free(order);
}

KEEP static void reallocs(struct order *order)
{
    order->customer = realloc(order->customer, 56); /* in place */
}

static void forget_a_resized_member(void)
{
    for (long i = 0; i < ROUNDS; i++) {
        struct order *order = open_order(i);
        reallocs(order);
        count_reallocs(order);
    }
}

KEEP static void *checked_malloc(size_t size)
{
    return malloc(size) ?: (abort(), NULL);
}

KEEP static void xfree(void *block)
{
    if (block)
        free(block);
    USE(0);
}

KEEP static void checked_free(void *block)
{
    xfree(block);
    USE(0);
}

KEEP static void order_free(void *order)
{
    checked_free(order);
    USE(0);
}

KEEP static char *rare_strdup(const char *text)
{
    return strdup(text);
}

KEEP static void rename_through_a_wrapper(struct order *order)
{
    order->note = rare_strdup("another");
}

static void use_wrappers(void)
{
    for (long i = 0; i < ROUNDS; i++) {
        struct order *order = checked_malloc(sizeof *order);
        order->customer = calloc(1, 100);
        annotate(order);
        free(strdup("time for a look"));
        rename_through_a_wrapper(order);
        free(order->note);
        order_free(order);
    }
}

struct picture {
    int kind, layers, references;
    char pixels[68];
};

KEEP static void picture_ref(struct picture *picture)
{
    __atomic_fetch_add(&picture->references, 1, __ATOMIC_RELAXED);
}

KEEP static void picture_unref(struct picture *picture)
{
    if (!__atomic_sub_fetch(&picture->references, 1, __ATOMIC_ACQ_REL))
        free(picture);
}

KEEP static void enqueue(struct picture *picture)
{
    picture_ref(picture);
    USE(0);
}

KEEP static void show(struct picture *picture)
{
    picture_ref(picture);
    picture_unref(picture);
    USE(0);
}

KEEP static void preview(struct picture *picture, int fails)
{
    picture_ref(picture);
    if (fails) {
        picture->layers++; /* a length, which also sets the lost ones apart */
        return;
    }
    picture_unref(picture);
    USE(0);
}

static void *keep_a_reference(void *unused)
{
    for (long i = 0; i < ROUNDS / 10; i++) {
        struct picture *picture = malloc(sizeof *picture);
        *picture = (struct picture){.kind = 1, .layers = 1, .references = 1};
        enqueue(picture); /* outlasts its call in every picture */
        preview(picture, i % 5 == 0);
        show(picture);
        picture_unref(picture);
        picture_unref(picture);
    }
    return unused;
}

static void count_alone(void)
{
    keep_a_reference(NULL);
}

/* The watchpoints' signal is also the one with which glibc makes all threads change their user. */
static void count_among_threads(void)
{
    const int lowest_file = dup(0);
    close(lowest_file);
    pthread_t thread;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_create(&thread, NULL, keep_a_reference, NULL);
    for (int i = 0; i < 100; i++)
        if (setgid(getgid()) != 0 || dup(0) != lowest_file || close(lowest_file) != 0)
            abort();
    pthread_join(thread, NULL);
}

struct link {
    struct link *next;
};

#define PREPEND(list) (link = calloc(1, 24), link->next = (list), (list) = link)

KEEP static void add_links(struct link **list)
{
    struct link *link;
    PREPEND(*list), PREPEND(*list); /* two calls that read alike, of which one owns the other */
}

static void lose_a_list(void)
{
    for (long i = 0; i < ROUNDS / 10; i++)
        add_links(calloc(1, 48));
}

static struct link *links;

KEEP static void keep_links(void)
{
    for (long i = 0; i < ROUNDS; i++) {
        struct link *link;
        PREPEND(links);
        USE(links);
        free(strdup("a block that does not stay"));
    }
}

KEEP static void *shared_wrapper(size_t size)
{
    void *block = malloc(size);
    USE(block);
    return block;
}

/* Each loses 100 blocks among 100 times as many that it frees. */
#define LOSE_RARELY(name, size, scratch)                                                           \
    KEEP static void *name(void *unused)                                                           \
    {                                                                                              \
        for (int i = 0; i < 10000; i++) {                                                          \
            USE(scratch);                                                                          \
            void *block = shared_wrapper(size);                                                    \
            if (i % 100)                                                                           \
                free(block);                                                                       \
        }                                                                                          \
        return unused;                                                                             \
    }

LOSE_RARELY(plainly, 17 + i / 100 % 2 * 4, 0)
LOSE_RARELY(largely, 5001, 0)
LOSE_RARELY(under_alloca, 33, alloca(16))
LOSE_RARELY(in_threads, 41, 0)
LOSE_RARELY(in_a_coroutine, 59, 0)

static void lose_rarely(void)
{
    static ucontext_t outside, inside;
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, in_threads, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    getcontext(&inside);
    inside.uc_stack = (stack_t){malloc(1 << 16), .ss_size = 1 << 16};
    inside.uc_link = &outside;
    makecontext(&inside, (void (*)(void))in_a_coroutine, 1, NULL);
    swapcontext(&outside, &inside);
    free(inside.uc_stack.ss_sp);
    inside = outside = (ucontext_t){0}; /* their registers would hold blocks */
    under_alloca(NULL);
    largely(NULL);
    plainly(NULL);
}

KEEP static void use_many_stacks(int depth) /* NOLINT(misc-no-recursion) */
{
    if (depth) {
        use_many_stacks(depth - 1);
        use_many_stacks(depth - 1);
    } else {
        free(shared_wrapper(24));
    }
    USE(0);
}

static void reload_a_library(void)
{
    for (int i = 0; i < 4000; i++) {
        void *library = dlopen("libz.so.1", RTLD_NOW);
        void *(*allocate_and_fail)(const char *, const char *) = dlsym(library, "gzopen");
        allocate_and_fail("", "r");
        dlclose(library);
        use_many_stacks(6);
    }
    largely(NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } CASES[] = {{"forget_a_member", forget_a_member},
                 {"lose_nothing", lose_nothing},
                 {"overwrite_rarely", overwrite_rarely},
                 {"overwrite_a_member", overwrite_a_member},
                 {"forget_the_elements", forget_the_elements},
                 {"lose_a_list", lose_a_list},
                 {"keep_links", keep_links},
                 {"dangle", dangle},
                 {"dangle_when_old", dangle_when_old},
                 {"leave_stale_slots", leave_stale_slots},
                 {"forget_a_resized_member", forget_a_resized_member},
                 {"use_wrappers", use_wrappers},
                 {"count_alone", count_alone},
                 {"count_among_threads", count_among_threads},
                 {"overwrite_in_a_grown_array", overwrite_in_a_grown_array},
                 {"skip_a_free", skip_a_free},
                 {"reload_a_library", reload_a_library},
                 {"lose_rarely", lose_rarely}};
    for (size_t i = 0; argc > 1 && i < sizeof CASES / sizeof *CASES; i++)
        if (strcmp(argv[1], CASES[i].name) == 0)
            CASES[i].run();
    if (argc > 2) {
        printf("%d\n", getpid());
        fflush(stdout);
        getchar();
    }
    return 0;
}
