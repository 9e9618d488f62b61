/* Starts and ends the recording of `heapsamp attach`. No call comes to a hook until it is bound
 * here. */
#pragma once

#include "common/attach_request.h"

/* Needs the loader's lock. It fills in the request's answer. */
void attach_recording_serve(struct attach_request *request);
