/* Puts wrappers around Python's two allocators of small blocks, PyMem_Malloc's and
 * PyObject_Malloc's. An interpreter must be loaded, and only one thread at a time may call these.
 *
 * A wrapper has the context of what it wraps. So a thread that reads an allocator while it is half
 * replaced still makes a valid call, and no GIL is needed. */
#pragma once

#include "shim/python/interpreter.h"

enum domain { DOMAIN_MEMORY, DOMAIN_OBJECT, DOMAINS };

/* What the wrappers are to call. */
extern struct python_allocator domains_real[DOMAINS] __attribute__((visibility("hidden")));

/* For start-up. */
void domains_connect(const struct python_allocator wrappers[DOMAINS]);

/* Wraps each domain, unless it is plain malloc or has a wrapper of ours in it already. */
void domains_wrap(void);

/* Removes our wrappers, except one that another hook has since wrapped. */
void domains_unwrap(void);

/* For a new interpreter. */
void domains_forget(void);

bool domains_are_wrapped(void);
