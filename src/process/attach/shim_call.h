/* Has a thread that is stopped at a safe point load the shim, if need be, and pass it a request. */
#pragma once

#include "process/attach/image.h"
#include "process/attach/sandbox.h"

struct shim_file {
    const char *path;
    const char *spare_folder; /* Of the process's, for a copy if nothing else can be loaded. */
};

/* Without an error, the request has its answer. That is ATTACH_BUSY also if the thread proved unfit
 * before it got to the shim. */
struct error *shim_call(struct remote_thread *thread, struct image *image,
                        const struct shim_file *file, struct attach_request *request);
