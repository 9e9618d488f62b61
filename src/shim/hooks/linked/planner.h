/* Runs the planner, unnoticed: the program gets no SIGCHLD, has no child to wait for, and loses no
 * descriptor. */
#pragma once

#include "common/patch_plan.h"

/* Waits for the reply. Returns NULL, or a clause that says why there is none. `reply` must be a
 * shared mapping, since valgrind turns a child that shares memory into a plain one. */
const char *planner_ask(const struct plan_request *request, struct plan_reply *reply);
