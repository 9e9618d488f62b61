/* Has a thread that is stopped at a safe point load the shim, if need be, and pass it a request. */
#pragma once

#include "process/attach/image.h"
#include "process/attach/sandbox.h"

struct shim_file {
    const char *path;
    const char *spare_folder; /* In the process's root. A copy goes there as a last resort. */
};

/* Without an error, the request has its answer. That is ATTACH_BUSY also if the thread proved unfit
 * before it got to the shim. */
struct error *shim_call(struct remote_thread *thread, struct image *image,
                        const struct shim_file *file, struct attach_request *request);
