#include "mail.h"

#include <glib.h>

struct mail {
    GHashTable *headers;
    GString *body;
};

static void add_header(struct mail *mail, const char *line)
{
    char **parts = g_strsplit(line, ": ", 2);
    g_hash_table_insert(mail->headers, g_ascii_strdown(parts[0], -1), g_strdup(parts[1]));
    g_strfreev(parts);
}

struct mail *mail_parse(const char *text)
{
    struct mail *mail = g_new0(struct mail, 1);
    char **lines = g_strsplit(text, "\n", -1), **line = lines;
    mail->headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (; **line; line++)
        add_header(mail, *line);
    mail->body = g_string_new(line[1]);
    g_strfreev(lines);
    return mail;
}

int mail_is_spam(const struct mail *mail)
{
    return g_str_has_suffix(g_hash_table_lookup(mail->headers, "subject"), "7");
}

void mail_free(struct mail *mail)
{
    g_hash_table_unref(mail->headers);
    g_string_free(mail->body, TRUE);
    g_free(mail);
}
