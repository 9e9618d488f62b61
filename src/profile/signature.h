/* What a function's declaration says about whether it can hand memory to its caller. */
#pragma once

enum signature {
    SIGNATURE_UNKNOWN,
    SIGNATURE_NO_POINTER, /* It returns no pointer, and takes no pointer to a pointer. */
    SIGNATURE_POINTER,
    SIGNATURE_LIKE_MALLOC, /* It takes a size and returns untyped memory. */
};
