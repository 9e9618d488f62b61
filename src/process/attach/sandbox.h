/* Another process's seccomp filters, which may kill it for a call that attaching makes. */
#pragma once

#include "common/attach_request.h"
#include "process/attach/borrow.h"

struct sandbox {
    uint64_t filter_count; /* Of the thread that has the most. Only such a thread may be used. */
    bool is_readable;
};

/* Refuses filters that cannot be read, unless they are the tool's own or `is_trusted`. It touches
 * nothing. */
struct error *sandbox_survey(pid_t pid, bool is_trusted, struct sandbox *sandbox);

bool sandbox_suits(const struct sandbox *sandbox, pid_t thread);

/* Copies the stopped thread's filters into the request, and checks that they allow its action. */
struct error *sandbox_check(const struct sandbox *sandbox, struct borrowed_thread *thread,
                            struct attach_request *request);

/* For a call that the tool can do without. Filters that could not be read allow all. */
bool sandbox_allows(const struct attach_request *request, long number);
