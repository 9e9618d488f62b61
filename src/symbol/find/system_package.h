/* Which of the system's packages a file belongs to. */
#pragma once

/* The interned name of the Debian package that installed the file, or NULL. */
const char *system_package_of(const char *path);
