/* A function's declaration: whether it can hand memory to its caller, and its parts as text. */
#pragma once

#include "profile/profile.h"
#include "util/cursor.h"

enum signature {
    SIGNATURE_UNKNOWN,
    SIGNATURE_NO_POINTER, /* It returns no pointer, and takes no pointer to a pointer. */
    SIGNATURE_POINTER,
    SIGNATURE_LIKE_MALLOC, /* It takes a size and returns untyped memory. */
};

/* The parts of "long* shop::make<long>(int) const", as other tools print a C++ function. */
struct signature_parts {
    struct cursor name;       /* "shop::make<long>": without the return type. */
    struct cursor parameters; /* "(int) const"; empty if there are none. */
};

struct signature_parts signature_split(struct cursor text);

/* A frame for such a function, with the same name that symbolizing would have given it. */
struct frame signature_frame(struct cursor text);
