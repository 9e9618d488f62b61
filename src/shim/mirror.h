/* The live profile: keeps a copy of the tables where the tool can read it, and where it outlives
 * the process. Needs the table lock, but for mirror_share_series. */
#pragma once

#include "shim/live.h"

extern bool mirror_is_on __attribute__((visibility("hidden")));

/* Publishes the tables as they are, or says why it cannot. */
void mirror_start(const char *prefix);

/* Removes the file. */
void mirror_stop(void);

/* In a forked child: lets go of the parent's file. */
void mirror_forget(void);

/* Call these, when mirror_is_on, after the change. */
void mirror_add_sample(const struct live_sample *sample);
void mirror_update_site(uint32_t id, uint64_t now);
void mirror_update_modules(void);

/* Tells the tool where the series stands, and returns the higher of our last number and its. */
uint64_t mirror_share_series(const char *prefix, uint64_t last_number);
