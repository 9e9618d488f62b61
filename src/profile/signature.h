/* What a function's declaration says about whether it can hand memory to its caller. */
#pragma once

enum signature {
    SIGNATURE_UNKNOWN,
    SIGNATURE_NO_POINTER, /* It returns none, nor has it a pointer to one for a parameter. */
    SIGNATURE_POINTER,
    SIGNATURE_LIKE_MALLOC, /* It takes a size and returns untyped memory. */
};
