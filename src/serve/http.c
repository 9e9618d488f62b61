#include "serve/http.h"

#include <dlfcn.h>
#include <math.h>
#include <microhttpd.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "codec/pprof/pprof_write.h"
#include "serve/http_listen.h"
#include "util/map.h"

/* The library brings TLS with it, which would slow every start of the tool. */
static void *library;
#define CALL(function) ((__typeof__(function) *)dlsym(library, #function))

enum { MOST_CONNECTIONS = 900, MOST_WAITING = 64, IDLE_SECONDS = 20, LONGEST_SECONDS = 3600 };

struct http {
    struct MHD_Daemon *daemon;
    struct http_listener listener;
    http_loader *load;
    void *context;
    pthread_mutex_t lock; /* Over the loader and `waiting`. */
    int waiting;
    int stopping; /* An eventfd that wakes the waiting requests when the server stops. */
};

struct reply {
    unsigned status;
    char *body;
    size_t size;
    bool is_profile;
};

/* The earlier end of a difference. */
struct baseline {
    const char *run;
    double time, elapsed;
    struct map place_of_site; /* By id; an index plus 1. */
    VECTOR(struct { int64_t values[HEAP_PEAK_SPACE]; }) sites;
};

static struct reply text_reply(unsigned status, const char *text)
{
    char *body = memory_format("%s\n", text);
    return (struct reply){status, body, strlen(body), false};
}

static struct reply error_reply(struct error *error)
{
    struct reply reply = text_reply(MHD_HTTP_SERVICE_UNAVAILABLE, error_message(error));
    error_free(error);
    return reply;
}

static struct error *take_baseline(struct http *server, struct baseline *baseline)
{
    struct profile profile;
    TRY(server->load(server->context, &profile));
    *baseline = (struct baseline){
        .run = profile.snapshot.run, .time = profile.time, .elapsed = profile.snapshot.elapsed};
    for (size_t i = 0; i < profile.samples.count; i++) {
        const struct sample *sample = &profile.samples.items[i];
        memcpy(vector_extend(&baseline->sites, 1), sample->values, sizeof(*baseline->sites.items));
        *map_at(&baseline->place_of_site, sample->site->id) = baseline->sites.count;
    }
    profile_free(&profile);
    return NULL;
}

/* Sites never disappear from a run, so the later profile has them all. */
static struct error *subtract(struct profile *profile, const struct baseline *baseline)
{
    if (profile->snapshot.run != baseline->run)
        return error_new("the process began a new profile meanwhile; ask again");
    size_t count = 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample *sample = &profile->samples.items[i];
        uint64_t place = map_get(&baseline->place_of_site, sample->site->id);
        bool has_changed = false;
        for (size_t type = 0; type < HEAP_PEAK_SPACE; type++) {
            sample->values[type] -= place ? baseline->sites.items[place - 1].values[type] : 0;
            has_changed |= sample->values[type] != 0;
        }
        if (has_changed)
            profile->samples.items[count++] = *sample;
    }
    profile->samples.count = count;
    profile->time = baseline->time;
    profile->duration = profile->snapshot.elapsed - baseline->elapsed;
    return NULL;
}

/* Needs the lock, which also bounds how many profiles are in memory. `baseline` may be NULL. */
static struct reply encode(struct http *server, size_t type, const struct baseline *baseline)
{
    struct reply reply = {.status = MHD_HTTP_OK, .is_profile = true};
    struct profile profile = {0};
    struct error *error = server->load(server->context, &profile);
    if (!error && baseline)
        error = subtract(&profile, baseline);
    FILE *stream = open_memstream(&reply.body, &reply.size);
    if (!stream)
        memory_exhausted();
    if (!error)
        pprof_write_for_scraper(&profile, type, stream);
    if (fclose(stream) != 0)
        memory_exhausted();
    profile_free(&profile);
    if (!error)
        return reply;
    free(reply.body);
    return error_reply(error);
}

static void set_timeout(struct MHD_Connection *connection, unsigned seconds)
{
    CALL(MHD_set_connection_option)(connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

/* False if the client has gone, or the server is stopping. */
static bool wait_out(const struct http *server, struct MHD_Connection *connection, double seconds)
{
    int client =
        CALL(MHD_get_connection_info)(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct pollfd wanted[] = {{client, POLLRDHUP, 0}, {server->stopping, POLLIN, 0}};
    /* The wait is not the client's idleness. */
    set_timeout(connection, 0);
    int ready = poll(wanted, COUNT_OF(wanted), ceil(1000 * seconds));
    set_timeout(connection, IDLE_SECONDS);
    return ready == 0;
}

/* Needs the lock, and lets go of it meanwhile. */
static struct reply encode_difference(struct http *server, struct MHD_Connection *connection,
                                      size_t type, double seconds)
{
    if (server->waiting >= MOST_WAITING)
        return text_reply(MHD_HTTP_TOO_MANY_REQUESTS,
                          "too many requests with ?seconds are waiting");
    struct baseline baseline = {0};
    struct error *error = take_baseline(server, &baseline);
    if (error)
        return error_reply(error);
    server->waiting++;
    http_release(server);
    bool is_due = wait_out(server, connection, seconds);
    http_hold(server);
    server->waiting--;
    struct reply reply = is_due
                             ? encode(server, type, &baseline)
                             : text_reply(MHD_HTTP_SERVICE_UNAVAILABLE, "the wait was cut short");
    map_free(&baseline.place_of_site);
    vector_free(&baseline.sites);
    return reply;
}

static struct reply reply_with_profile(struct http *server, struct MHD_Connection *connection,
                                       size_t type)
{
    const char *given =
        CALL(MHD_lookup_connection_value)(connection, MHD_GET_ARGUMENT_KIND, "seconds");
    struct cursor digits = cursor_of(given ?: "");
    double seconds = 0;
    if (!cursor_done(digits) && (!cursor_real(&digits, &seconds) || !cursor_done(digits) ||
                                 !(seconds > 0 && seconds <= LONGEST_SECONDS)))
        return text_reply(MHD_HTTP_BAD_REQUEST,
                          "seconds should be a number above 0, and at most 3600");
    http_hold(server);
    struct reply reply = seconds > 0 ? encode_difference(server, connection, type, seconds)
                                     : encode(server, type, NULL);
    http_release(server);
    return reply;
}

static struct reply route(struct http *server, struct MHD_Connection *connection, const char *path)
{
    if (strcmp(path, "/debug/pprof/heap") == 0)
        return reply_with_profile(server, connection, HEAP_INUSE_SPACE);
    if (strcmp(path, "/debug/pprof/allocs") == 0)
        return reply_with_profile(server, connection, HEAP_ALLOC_SPACE);
    bool is_index = strcmp(path, "/") == 0 || strcmp(path, "/debug/pprof") == 0 ||
                    strcmp(path, "/debug/pprof/") == 0;
    return text_reply(is_index ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND,
                      "heapsamp serves these, for 'go tool pprof' and for scrapers:\n"
                      "/debug/pprof/heap     live memory\n"
                      "/debug/pprof/allocs   all that has been allocated\n"
                      "Add ?seconds=N for the change over the next N seconds.");
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **request)
{
    (void)version;
    (void)upload;
    bool is_read = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    /* An answer before the request is complete would close the connection. */
    if (is_read && (!*request || *upload_size)) {
        *request = context;
        *upload_size = 0;
        return MHD_YES;
    }
    struct reply reply =
        is_read ? route(context, connection, path)
                : text_reply(MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are allowed");
    struct MHD_Response *response =
        CALL(MHD_create_response_from_buffer)(reply.size, reply.body, MHD_RESPMEM_MUST_FREE);
    if (!response)
        memory_exhausted();
    const char *type = reply.is_profile ? "application/octet-stream" : "text/plain; charset=utf-8";
    CALL(MHD_add_response_header)(response, "Content-Type", type);
    CALL(MHD_add_response_header)(response, "X-Content-Type-Options", "nosniff");
    CALL(MHD_add_response_header)(response, "Cache-Control", "no-store");
    /* With this, pprof shows an error's text. */
    CALL(MHD_add_response_header)(response, "X-Go-Pprof", "1");
    if (!is_read)
        CALL(MHD_add_response_header)(response, "Allow", "GET, HEAD");
    enum MHD_Result result = CALL(MHD_queue_response)(connection, reply.status, response);
    CALL(MHD_destroy_response)(response);
    return result;
}

struct error *http_start(const char *address, http_loader *load, void *context,
                         struct http **started)
{
    if (!(library = dlopen("libmicrohttpd.so.12", RTLD_NOW)))
        return error_new("%s; install libmicrohttpd12", dlerror());
    struct http_listener listener;
    TRY(http_listen(address, &listener));
    struct http *server = memory_zeroed(1, sizeof(*server));
    *server = (struct http){.listener = listener,
                            .load = load,
                            .context = context,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .stopping = eventfd(0, EFD_CLOEXEC)};
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    server->daemon = CALL(MHD_start_daemon)(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        answer, server, MHD_OPTION_LISTEN_SOCKET, listener.socket, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
        MHD_OPTION_END);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (!server->daemon) {
        http_stop(server);
        return error_new("cannot start a server on %s; are threads or descriptors used up?",
                         address);
    }
    *started = server;
    return NULL;
}

const char *http_url(const struct http *server)
{
    return server->listener.url;
}

bool http_is_on_loopback(const struct http *server)
{
    return server->listener.is_on_loopback;
}

void http_hold(struct http *server)
{
    pthread_mutex_lock(&server->lock);
}

void http_release(struct http *server)
{
    pthread_mutex_unlock(&server->lock);
}

void http_stop(struct http *server)
{
    eventfd_write(server->stopping, 1);
    if (server->daemon)
        CALL(MHD_stop_daemon)(server->daemon);
    close(server->stopping);
    free(server);
}
