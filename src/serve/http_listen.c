#include "serve/http_listen.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "util/cursor.h"
#include "util/intern.h"
#include "util/text.h"

static struct error *resolve(const char *address, int family, struct addrinfo **found)
{
    const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
    struct cursor digits = cursor_of(port),
                  host = colon ? (struct cursor){address, colon} : cursor_of("127.0.0.1");
    uint64_t number;
    if (!cursor_unsigned(&digits, &number) || !cursor_done(digits) || number > UINT16_MAX)
        return error_new("it should be like 127.0.0.1:6060, with a port up to 65535");
    if (cursor_take_byte(&host, '['))
        host = cursor_until(&host, ']');
    struct addrinfo hints = {
        .ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_family = family, .ai_socktype = SOCK_STREAM};
    int failure = getaddrinfo(intern_optional(intern_cursor(host)), port, &hints, found);
    return failure ? error_new("%s", gai_strerror(failure)) : NULL;
}

static int open_socket(const struct addrinfo *place)
{
    int file = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (file < 0)
        return -1;
    setsockopt(file, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (place->ai_family == AF_INET6)
        setsockopt(file, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(file, place->ai_addr, place->ai_addrlen) == 0 && listen(file, SOMAXCONN) == 0)
        return file;
    int cause = errno;
    close(file);
    errno = cause;
    return -1;
}

static void describe(struct http_listener *listener)
{
    struct sockaddr_storage bound;
    socklen_t size = sizeof(bound);
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    if (getsockname(listener->socket, (struct sockaddr *)&bound, &size) == 0)
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV);
    listener->url =
        intern_format(strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host, port);
    listener->is_on_loopback = text_starts_with(host, "127.") || strcmp(host, "::1") == 0;
}

static struct error *listen_in(int family, const char *address, struct http_listener *listener)
{
    struct addrinfo *found = NULL;
    TRY(error_context(resolve(address, family, &found), "cannot listen on '%s'", address));
    int cause = 0;
    listener->socket = -1;
    for (const struct addrinfo *place = found; place && listener->socket < 0;
         place = place->ai_next) {
        listener->socket = open_socket(place);
        cause = cause ?: errno;
    }
    freeaddrinfo(found);
    if (listener->socket < 0)
        return error_new("cannot listen on %s: %s; choose another address with --listen", address,
                         strerror(cause));
    describe(listener);
    return NULL;
}

struct error *http_listen(const char *address, struct http_listener *listener)
{
    /* For ":PORT", one IPv6 socket takes both kinds of connection, where the kernel has IPv6. */
    if (*address == ':' && !strchr(address + 1, ':')) {
        struct error *error = listen_in(AF_INET6, address, listener);
        if (!error) {
            listener->url = intern_format("http://0.0.0.0%s", strrchr(listener->url, ':'));
            return NULL;
        }
        error_free(error);
    }
    return listen_in(AF_UNSPEC, address, listener);
}
