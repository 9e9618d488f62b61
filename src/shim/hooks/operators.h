/* C++'s operators new and delete. */
#ifndef SHIM_HOOKS_OPERATORS_H
#define SHIM_HOOKS_OPERATORS_H

/* Their symbols; the first MODULES_OPERATORS are the forms of new. */
extern const char *const operators_names[];

/* Decides at start-up where each call is to go. */
void operators_connect(void);

#endif
