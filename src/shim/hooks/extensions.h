/* What particular allocators need beyond the standard functions. */
#pragma once

/* For start-up. */
void extensions_connect(void);
