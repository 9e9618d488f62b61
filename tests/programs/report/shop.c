/* A small web shop with a leak, a cache that levels off, a start-up table, a journal that fills and
 * empties, one spike and much churn. Usage: shop REQUESTS MICROSECONDS_BETWEEN_BATCHES */
#include "../progress.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Keeps each function a frame of its own, with no tail calls. */
#define FRAME __attribute__((noinline, optimize("O0")))

enum { PRODUCTS = 6000, THUMBNAILS = 1500, JOURNAL = 4000, BATCH = 100 };

static long requests, pause_length;
static void *thumbnails[THUMBNAILS], *journal[JOURNAL];
/* Nothing reads these, and without them their blocks would be lost. */
static void *volatile products[PRODUCTS], *volatile price_index;

static FRAME void *xmalloc(size_t size)
{
    void *block = malloc(size);
    if (!block)
        abort();
    return memset(block, 1, size);
}

static FRAME void parse_product(int row)
{
    products[row] = xmalloc(900 + row % 7 * 64);
}

static FRAME void build_price_index(void)
{
    price_index = xmalloc(PRODUCTS * 400);
}

static FRAME void load_catalog(void)
{
    for (int row = 0; row < PRODUCTS; row++)
        parse_product(row);
    build_price_index();
}

static FRAME void parse_headers(long request)
{
    for (int i = 0; i < 6; i++)
        free(xmalloc(48 + (request + i) % 200));
}

static FRAME void *session_open(long request)
{
    size_t token_size = 256 + request % 3 * 64;
    return xmalloc(token_size);
}

static FRAME void authenticate(long request)
{
    void *session = session_open(request);
    if (request % 4 == 0)
        free(session);
}

static FRAME void cache_thumbnail(long key)
{
    free(thumbnails[key % THUMBNAILS]);
    thumbnails[key % THUMBNAILS] = xmalloc(96 * 96);
}

static FRAME void render_page(long request)
{
    char *page = xmalloc(8192 + request % 16 * 1024);
    if (request % 10 == 0)
        cache_thumbnail(request / 10);
    free(page);
}

static FRAME void journal_append(long request)
{
    for (int i = 0; request % (2 * JOURNAL) == 0 && i < JOURNAL; i++) {
        free(journal[i]);
        journal[i] = NULL;
    }
    if (request % 2 == 0)
        journal[request / 2 % JOURNAL] = xmalloc(1024);
}

static FRAME void export_orders(void)
{
    void *sheet = xmalloc(22 << 20);
    usleep(pause_length * 30);
    free(sheet);
}

static FRAME void handle_request(long request)
{
    parse_headers(request);
    authenticate(request);
    render_page(request);
    journal_append(request);
    COZ_PROGRESS_NAMED("request");
}

static FRAME void *serve(void *unused)
{
    pthread_setname_np(pthread_self(), "http-worker");
    for (long request = 0; request < requests; request++) {
        handle_request(request);
        if (request == requests * 3 / 5)
            export_orders();
        if (request % BATCH == 0)
            usleep(pause_length);
    }
    return unused;
}

int main(int count, char **words)
{
    requests = count > 1 ? atol(words[1]) : 60000;
    pause_length = count > 2 ? atol(words[2]) : 20000;
    load_catalog();
    pthread_t worker;
    pthread_create(&worker, NULL, serve, NULL);
    return pthread_join(worker, NULL);
}
