/* What particular allocators need beyond the standard functions. */
#ifndef SHIM_HOOKS_EXTENSIONS_H
#define SHIM_HOOKS_EXTENSIONS_H

/* For start-up. */
void extensions_connect(void);

#endif
