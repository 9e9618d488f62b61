// The program's own shared library.
struct mail;
struct mail *mail_parse(const char *text);
int mail_is_spam(const struct mail *mail);
void mail_free(struct mail *mail);
