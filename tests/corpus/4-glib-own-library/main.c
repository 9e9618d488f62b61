// Delivers mail that its own library parses into GLib's containers.
#include "mail.h"

#include <stdio.h>

static int deliver(int number)
{
    char text[600];
    snprintf(text, sizeof text,
             "From: a%d@example.org\nTo: b@example.org\nSubject: offer %d\n\n%0400d", number,
             number, 0);
    struct mail *mail = mail_parse(text);
    if (mail_is_spam(mail))
        return 0; // Leak: spam is not freed.
    mail_free(mail);
    return 1;
}

int main(void)
{
    int delivered = 0;
    for (int i = 0; i < 40000; i++)
        delivered += deliver(i);
    printf("delivered %d\n", delivered);
}
