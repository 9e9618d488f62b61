#include "cli/record/pytest.h"

#include <limits.h>
#include <unistd.h>

#include "cli/record/settings.h"
#include "util/intern.h"
#include "util/text.h"

#ifndef HEAPSAMP_PYTHONDIR
#define HEAPSAMP_PYTHONDIR "/usr/local/share/heapsamp/python"
#endif

#define PLUGIN "heapsamp.pytest_plugin"

static void prepend(const char *variable, const char *value, const char *separator)
{
    const char *old = getenv(variable);
    setenv(variable, old && *old ? intern_format("%s%s%s", value, separator, old) : value, true);
}

/* The folder holds nothing but the package, so it hides none of the program's own modules. */
static const char *find_package(const char *tool)
{
    const char *here = intern_folder(tool);
    const char *const folders[] = {intern_format("%spython", here),
                                   intern_format("%s../share/heapsamp/python", here),
                                   HEAPSAMP_PYTHONDIR};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (access(intern_format("%s/heapsamp/pytest_plugin.py", folders[i]), R_OK) == 0)
            return folders[i];
    return NULL;
}

struct error *pytest_prepare(void)
{
    char buffer[PATH_MAX];
    const char *tool = realpath("/proc/self/exe", buffer) ?: "heapsamp",
               *folder = find_package(tool);
    if (!folder)
        return error_new("--pytest: heapsamp's Python package is not in %s; run make install",
                         HEAPSAMP_PYTHONDIR);
    prepend("PYTHONPATH", folder, ":");
    if (!strstr(getenv("PYTEST_PLUGINS") ?: "", PLUGIN))
        prepend("PYTEST_PLUGINS", PLUGIN, ",");
    setenv("HEAPSAMP_TOOL", tool, true);

    /* The limits need none of these, and a test with one sets its own interval. */
    settings_set(OPTION_REACH, "0", false);
    settings_set(OPTION_ACCOUNT, "0", false);
    settings_set(OPTION_ALLOCATION_INTERVAL, "0", false);
    settings_set(OPTION_INUSE_INTERVAL, "0", false);
    settings_stay_in_background();
    return NULL;
}
