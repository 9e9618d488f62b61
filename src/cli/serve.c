#include <poll.h>

#include "cli/shared_flags.h"
#include "cli/stop.h"
#include "series/service.h"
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
    struct service *service = context;
    if (!service_follow(service, &shared.loader))
        return error_new("%s", live_process_ending(service->sources.items));
    return service_read_sum(service, &shared.loader, profile);
}

static struct error *serve(struct service *service)
{
    /* The first scrape should not have to wait for the symbols, and their warnings belong here. */
    struct service_profiles profiles;
    struct profile profile;
    TRY(service_read(service, &shared.loader, &profiles));
    for (size_t i = 0; i < profiles.count; i++)
        loader_warn_of_drops(&profiles.items[i]);
    TRY(service_sum(&profiles, &profile));
    name_notes_add_profile(&profile);
    name_notes_print(system_package_of);
    profile_free(&profile);

    const pid_t pid = service->sources.items->process.pid ?: service->sources.items->run.pid;
    const bool has_others = service->sources.count > 1;
    struct http *server;
    stop_listen();
    TRY(http_start(address, load, service, &server));
    if (!http_is_on_loopback(server))
        error_warn("anyone who can reach %s can read the program's function names and addresses",
                   http_url(server));
    printf("Serving process %d%s at %s/debug/pprof/heap\n", pid,
           has_others ? " and its descendants" : "", http_url(server));
    fflush(stdout);

    bool has_ended = false;
    while (!has_ended && !stop_is_asked()) {
        poll(NULL, 0, CHECK_MILLISECONDS);
        http_hold(server);
        has_ended = !service_follow(service, &shared.loader) &&
                    live_process_has_ended(service->sources.items);
        http_release(server);
    }
    http_stop(server);
    if (has_ended)
        fprintf(stderr, "heapsamp: %s\n", live_process_ending(service->sources.items));
    return NULL;
}

static struct error *run(struct invocation *invocation)
{
    struct service service;
    TRY(service_open(
        invocation->operands[0],
        (struct service_options){shared.live_folder, .with_children = shared.with_children},
        &service));
    struct error *error = serve(&service);
    service_close(&service);
    return error;
}

const struct command serve_command = {
    .name = "serve",
    .operands = "PID",
    .summary = "Serve a running process's profile to pprof and scrapers",
    .description = "Serves symbolized pprof at /debug/pprof/heap and /debug/pprof/allocs, for a\n"
                   "process under 'heapsamp run' or 'attach', or with HEAP_PROFILE_LIVE=1, until\n"
                   "it ends. The profile is the sum over it and its descendants. With ?seconds=N\n"
                   "the answer is the change over the next N seconds.",
    .example = "heapsamp serve 4242 &\n"
               "go tool pprof -top http://127.0.0.1:6060/debug/pprof/heap",
    .flags = {flags, target_flags, children_flags, load_flags},
    .common = {"listen"},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
