/* C++'s operators new and delete. */
#pragma once

/* Their symbols; the first MODULES_OPERATORS are the forms of new. */
extern const char *const operators_names[];

/* Decides at start-up where each call is to go. */
void operators_connect(void);
