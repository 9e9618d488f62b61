#include <poll.h>

#include "cli/shared_flags.h"
#include "cli/stop.h"
#include "process/target.h"
#include "serve/http.h"
#include "symbol/find/system_package.h"
#include "view/text/name_notes.h"

enum { CHECK_MILLISECONDS = 200 };

static const char *address = "127.0.0.1:6060";

static const struct flag flags[] = {
    {"listen", 0, "ADDRESS",
     "HOST:PORT. The default is 127.0.0.1:6060. Port 0 picks a free one, and :PORT listens on "
     "every interface.",
     .text = &address},
    {0},
};

static struct error *load(void *context, struct profile *profile)
{
    struct source *source = context;
    if (!target_follow(source, shared.live_folder))
        return error_new("%s", target_ending(source));
    return loader_read_process(&shared.loader, source, profile);
}

static struct error *serve(struct source *source)
{
    /* The first scrape should not have to wait for the symbols, and their warnings belong here. */
    struct profile profile;
    TRY(loader_read_process(&shared.loader, source, &profile));
    loader_warn_of_drops(&profile);
    name_notes_add_profile(&profile);
    name_notes_print(system_package_of);
    profile_free(&profile);

    pid_t pid = source->process.pid ?: source->run.pid;
    struct http *server;
    stop_listen();
    TRY(http_start(address, load, source, &server));
    if (!http_is_on_loopback(server))
        error_warn("anyone who can reach %s can read the program's function names and addresses",
                   http_url(server));
    printf("Serving process %d at %s/debug/pprof/heap\n", pid, http_url(server));
    fflush(stdout);

    bool has_ended = false;
    while (!has_ended && !stop_is_asked()) {
        poll(NULL, 0, CHECK_MILLISECONDS);
        http_hold(server);
        has_ended = !target_follow(source, shared.live_folder) && target_has_ended(source);
        http_release(server);
    }
    http_stop(server);
    if (has_ended)
        fprintf(stderr, "heapsamp: %s\n", target_ending(source));
    return NULL;
}

static struct error *run(struct invocation *invocation)
{
    struct source source;
    TRY(target_open_running(invocation->operands[0], shared.live_folder, &source));
    struct error *error = serve(&source);
    source_close(&source);
    return error;
}

const struct command serve_command = {
    .name = "serve",
    .operands = "PID",
    .summary = "Serve a running process's profile to pprof and scrapers",
    .description = "Serves symbolized pprof at /debug/pprof/heap and /debug/pprof/allocs, for a\n"
                   "process under 'heapsamp run' or 'attach', or with HEAP_PROFILE_LIVE=1, until\n"
                   "it ends. With ?seconds=N the answer is the change over the next N seconds.",
    .example = "heapsamp serve 4242 &\n"
               "go tool pprof -top http://127.0.0.1:6060/debug/pprof/heap",
    .flags = {flags, target_flags, load_flags},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
