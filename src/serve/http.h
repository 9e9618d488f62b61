/* Serves profiles at the routes of Go's net/http/pprof. Each connection has its own thread, so one
 * that is slow or waiting holds up no other. */
#pragma once

#include "profile/profile.h"

struct http;

/* Fills an empty profile with a symbolized snapshot. It is never called by two threads at once. */
typedef struct error *http_loader(void *context, struct profile *profile);

/* `address` is "HOST:PORT", "[IPV6]:PORT", "PORT" (on loopback) or ":PORT" (on every interface).
 * The server's threads take no signals. */
struct error *http_start(const char *address, http_loader *load, void *context,
                         struct http **server);

/* "http://127.0.0.1:6060", with the port that was really taken. */
const char *http_url(const struct http *server);
bool http_is_on_loopback(const struct http *server);

/* Between these two, the loader is not called. */
void http_hold(struct http *server);
void http_release(struct http *server);

void http_stop(struct http *server);
