/* How the process has spent its life, by which the tool tells a job from a service. */
#pragma once

#include "common/record.h"

/* Call it when recording begins: by the exit, standard input may be closed. */
void activity_start(void);

void activity_note_listening(void);
bool activity_listens(void);

/* Call it at exit, before the scan, whose time is not the program's. */
void activity_finish(void);

/* What activity_finish found; all zero if the kernel does not tell. */
extern struct record_activity activity_at_exit __attribute__((visibility("hidden")));
