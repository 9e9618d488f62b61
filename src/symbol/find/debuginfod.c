#include "symbol/find/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/error.h"
#include "util/intern.h"
#include "util/progress.h"

/* The library brings curl and TLS with it, which would slow every start of the tool. */
#define CALL(state, function) ((__typeof__(function) *)dlsym((state)->library, #function))

/* libdebuginfod 0.188 does not look in its cache unless it has a server. */
static const char *cache_folder(void)
{
    const char *chosen = getenv("DEBUGINFOD_CACHE_PATH"), *home = getenv("HOME") ?: "";
    const char *old = intern_format("%s/.debuginfod_client_cache", home);
    if (chosen || access(old, F_OK) == 0)
        return chosen ?: old;
    return intern_format("%s/debuginfod_client",
                         getenv("XDG_CACHE_HOME") ?: intern_format("%s/.cache", home));
}

static const char *find_cached(enum debuginfod_kind kind, const char *build_id)
{
    const char *path = intern_format("%s/%s/%s", cache_folder(), build_id,
                                     kind == DEBUGINFOD_BINARY ? "executable" : "debuginfo");
    /* An empty file records that no server had it. */
    struct stat status;
    return stat(path, &status) == 0 && status.st_size ? path : NULL;
}

/* The callback takes no context but the client. */
static const char *download_label;

static int show_progress(debuginfod_client *client, long done, long total)
{
    (void)client;
    progress_relabel(download_label, done, total > 0 ? total : 0);
    return 0;
}

static struct error *connect_client(struct debuginfod *state)
{
    if (state->client)
        return NULL;
    state->library = dlopen("libdebuginfod.so.1", RTLD_NOW);
    if (!state->library)
        return error_new("%s; install libdebuginfod1", dlerror());
    /* In seconds: for the first 100 KB, and for a whole file. The library's own defaults wait three
     * times 90 s for a silent server, and for ever for a slow one. */
    setenv("DEBUGINFOD_TIMEOUT", "15", false);
    setenv("DEBUGINFOD_MAXTIME", "300", false);
    setenv("DEBUGINFOD_RETRY_LIMIT", "0", false);
    state->client = CALL(state, debuginfod_begin)();
    if (!state->client)
        return error_new("libdebuginfod cannot start");
    CALL(state, debuginfod_set_progressfn)(state->client, show_progress);
    return NULL;
}

static struct error *download(struct debuginfod *state, enum debuginfod_kind kind,
                              const char *build_id, const char **path)
{
    TRY(connect_client(state));
    char *found = NULL;
    progress_begin("%s", download_label);
    progress_relabel(download_label, 0, 0);
    int result = (kind == DEBUGINFOD_BINARY ? CALL(state, debuginfod_find_executable)
                                            : CALL(state, debuginfod_find_debuginfo))(
        state->client, (const unsigned char *)build_id, 0, &found);
    progress_relabel(NULL, 0, 0);
    progress_end();
    if (result >= 0) {
        close(result);
        *path = intern(found);
        free(found);
    }
    if (result == -ETIME)
        return error_new("the server is too slow; DEBUGINFOD_TIMEOUT and DEBUGINFOD_MAXTIME set "
                         "the time limits");
    return result >= 0 || result == -ENOENT ? NULL : error_new("%s", strerror(-result));
}

const char *debuginfod_fetch(struct debuginfod *state, enum debuginfod_kind kind,
                             const char *build_id, const char *name)
{
    if (!build_id || build_id[strspn(build_id, "0123456789abcdef")])
        return NULL;
    const char *path = find_cached(kind, build_id), *servers = getenv("DEBUGINFOD_URLS") ?: "";
    if (path || state->has_failed || !servers[strspn(servers, " ")])
        return path;
    download_label = intern_format("downloading %s%s",
                                   kind == DEBUGINFOD_BINARY ? "" : "debug information for ", name);
    struct error *error = download(state, kind, build_id, &path);
    state->has_failed = error;
    if (error)
        error_warn("debuginfod: gave up on DEBUGINFOD_URLS while %s: %s", download_label,
                   error_message(error));
    error_free(error);
    return path;
}

void debuginfod_free(struct debuginfod *state)
{
    if (state->client)
        CALL(state, debuginfod_end)(state->client);
}
