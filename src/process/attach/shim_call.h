/* Has a borrowed thread pass a request to the shim, which is first put into the process if need be.
 */
#pragma once

#include "process/attach/shim_image.h"

/* Without an error, the request has its answer. That is ATTACH_BUSY also if the thread proved unfit
 * before it got to the shim. */
struct error *shim_call(struct borrowed_thread *thread, struct image *image,
                        const struct shim_image *shim, struct attach_request *request);
