/* Tells the user's own code from libraries, by where a frame's module and source file lie. */
#pragma once

#include "profile/profile.h"
#include "util/text_list.h"

/* A stack is blamed on code of the highest origin that it has. */
enum origin {
    ORIGIN_RUNTIME,   /* An allocator, or a language's standard library. */
    ORIGIN_LIBRARY,   /* Installed or vendored. */
    ORIGIN_INSTALLED, /* The program, where that is itself installed. */
    ORIGIN_OWN,
};

/* What the user says, as patterns for a module, a source file or a folder. */
struct origin_rules {
    struct text_list own, library;
};

/* `program` is the executable's path. It and `rules` may be NULL. */
enum origin origin_of(const struct frame *frame, const char *program,
                      const struct origin_rules *rules);

/* Whether the frame is a library's or the runtime's, without regard to the user's patterns. */
bool origin_is_library(const struct frame *frame);

/* Whether the user's `own` patterns name the frame. */
bool origin_is_claimed(const struct frame *frame, const struct origin_rules *rules);

bool origin_is_in_executable(const struct frame *frame);

/* Also Rust's "crate::main". False for a zeroed frame. */
bool origin_is_main(const struct frame *frame);
