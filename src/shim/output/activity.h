/* How the process has spent its life, by which the tool tells a job from a service. */
#pragma once

#include "common/record.h"

/* Call it when recording begins: by the exit, standard input may be closed. */
void activity_start(void);

void activity_note_listening(void);

/* All zero if the kernel does not tell. `started` is the process's start, in clock ticks. */
void activity_measure(uint64_t started, struct record_activity *activity);
