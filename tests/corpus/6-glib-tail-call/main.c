// A GLib main loop that notes each request in an audit trail.
#include <glib.h>

extern GString *audit_trail;
void audit_note(const char *line);

static int handled;

static gboolean on_requests(gpointer loop)
{
    for (int i = 0; i < 50; i++) {
        char *line = g_strdup_printf("%0119d\n", handled++);
        audit_note(line);
        g_free(line);
    }
    if (handled == 60000)
        g_main_loop_quit(loop);
    return G_SOURCE_CONTINUE;
}

int main(void)
{
    GMainLoop *loop = g_main_loop_new(NULL, FALSE);
    audit_trail = g_string_new("");
    g_timeout_add(1, on_requests, loop);
    g_main_loop_run(loop);
    g_main_loop_unref(loop);
    g_print("handled %d\n", handled);
}
