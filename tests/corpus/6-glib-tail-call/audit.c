#include <glib.h>

GString *audit_trail;

// Ends in a tail call, so it is on no stack.
void audit_note(const char *line)
{
    g_string_append(audit_trail, line); // Leak: never written out and emptied.
}
