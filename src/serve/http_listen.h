/* The server's listening socket. */
#pragma once

#include <stdbool.h>

#include "util/error.h"

struct http_listener {
    int socket;
    const char *url; /* Interned. */
    bool is_on_loopback;
};

/* `address` is as for http_start. */
struct error *http_listen(const char *address, struct http_listener *listener);
