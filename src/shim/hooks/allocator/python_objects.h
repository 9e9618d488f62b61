/* The hooks of Python's allocators. */
#pragma once

/* For start-up. They take effect once an interpreter is found. */
void python_objects_connect(void);
