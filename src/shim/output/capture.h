/* Turns the tables, as they are at one moment, into a snapshot's text. Needs the dump lock. It
 * holds the table lock only in short spells, and needs no memory and little stack. */
#pragma once

#include "common/snapshot_writer.h"

/* The run with its modules, stacks and names, but with no figures. Needs the table lock. */
struct snapshot_source capture_source(void);

/* Fills in what /proc says of the process. */
void capture_measure_process(struct snapshot_moment *moment);

/* Sets the moment's times, gives the text to `drain`, and returns its first error. */
int capture_write(struct snapshot_moment *moment,
                  int (*drain)(void *context, const char *text, size_t length), void *context);

/* An emitter's drain. `file` points to a descriptor. */
int capture_drain_to_file(void *file, const char *text, size_t length);
