/* The symbols of C++'s operators new and delete, as lists of X(symbol, form). */
#pragma once

#define NEW_OPERATORS(X)                                                                           \
    X(_Znwm, PLAIN)                                                                                \
    X(_Znam, PLAIN)                                                                                \
    X(_ZnwmRKSt9nothrow_t, NOTHROW)                                                                \
    X(_ZnamRKSt9nothrow_t, NOTHROW)                                                                \
    X(_ZnwmSt11align_val_t, ALIGNED)                                                               \
    X(_ZnamSt11align_val_t, ALIGNED)                                                               \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, ALIGNED | NOTHROW)                                       \
    X(_ZnamSt11align_val_tRKSt9nothrow_t, ALIGNED | NOTHROW)

#define DELETE_OPERATORS(X)                                                                        \
    X(_ZdlPv, PLAIN)                                                                               \
    X(_ZdaPv, PLAIN)                                                                               \
    X(_ZdlPvm, PLAIN)                                                                              \
    X(_ZdaPvm, PLAIN)                                                                              \
    X(_ZdlPvRKSt9nothrow_t, NOTHROW)                                                               \
    X(_ZdaPvRKSt9nothrow_t, NOTHROW)                                                               \
    X(_ZdlPvSt11align_val_t, ALIGNED)                                                              \
    X(_ZdaPvSt11align_val_t, ALIGNED)                                                              \
    X(_ZdlPvmSt11align_val_t, ALIGNED)                                                             \
    X(_ZdaPvmSt11align_val_t, ALIGNED)                                                             \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t, ALIGNED | NOTHROW)                                      \
    X(_ZdaPvSt11align_val_tRKSt9nothrow_t, ALIGNED | NOTHROW)

enum { OPERATOR_NEW_COUNT = 8 };
enum operator_form { PLAIN, NOTHROW, ALIGNED };

#define OPERATOR_NAME(symbol, form) #symbol,
