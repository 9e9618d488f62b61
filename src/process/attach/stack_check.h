/* Whether a stopped thread may call malloc and the loader, judged by every frame of its stack. */
#pragma once

#include "process/attach/image.h"
#include "process/remote_call.h"

enum stack_verdict {
    STACK_UNSAFE,
    STACK_SAFE_AS_FAR_AS_SEEN, /* It runs through code that has no unwind tables. */
    STACK_SAFE,
};

/* Where the thread was stopped. libc's internal functions have no symbols, so a thread in libc is
 * safe only in a plain call: a system call that the allocator does not make. A transfer, such as
 * write, is plain too, and is also safe inside the shim, which completes it. */
enum stack_top { TOP_ELSEWHERE, TOP_IN_PLAIN_CALL, TOP_IN_TRANSFER };

struct stack_checker;

/* It knows the libraries that are loaded now. NULL if the memory map cannot be read. */
struct stack_checker *stack_checker_new(const struct image *image);
void stack_checker_free(struct stack_checker *checker);

enum stack_verdict stack_checker_judge(struct stack_checker *checker,
                                       const struct remote_thread *thread, enum stack_top top);
