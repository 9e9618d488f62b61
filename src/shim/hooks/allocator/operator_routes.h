/* Where each call of operator new or delete goes.
 *
 * An allocator's own operators bypass malloc, so we count their blocks. The C++ runtime's call
 * malloc, or an operator that the program has replaced, so we only pass the call on. Either way
 * new-handlers and exceptions stay the real operator's business. */
#pragma once

#include "shim/loader/operator_list.h"

#include <stddef.h>

/* Every form takes at most three words, so one signature serves them all. */
typedef void *new_operator(size_t size, size_t second, size_t third);
typedef void delete_operator(void *block, size_t second, size_t third);

#define DECLARE_NEW(symbol, form) new_operator *of##symbol;
#define DECLARE_DELETE(symbol, form) delete_operator *of##symbol;

struct operator_table {
    NEW_OPERATORS(DECLARE_NEW)
    DELETE_OPERATORS(DECLARE_DELETE)
};

extern struct operator_table operator_routes __attribute__((visibility("hidden")));

/* What the routes that count blocks go on to call. */
extern struct operator_table operator_routes_real __attribute__((visibility("hidden")));

/* Fills operator_routes. For start-up. */
void operator_routes_connect(void);
