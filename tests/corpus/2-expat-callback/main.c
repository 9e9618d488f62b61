// Finds the last link of a small feed with expat.
#include <expat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *xstrdup(const char *text)
{
    char *copy = strdup(text);
    if (!copy)
        abort();
    return copy;
}

static void on_element(void *last, const char *name, const char **attributes)
{
    if (strcmp(name, "link") == 0 && attributes[0])
        *(char **)last = xstrdup(attributes[1]); // Leak: the link before it.
}

int main(void)
{
    char *last = NULL, entry[80];
    XML_Parser parser = XML_ParserCreate(NULL);
    XML_SetUserData(parser, &last);
    XML_SetStartElementHandler(parser, on_element);
    XML_Parse(parser, "<feed>", 6, 0);
    for (int i = 10; i < 23; i++)
        XML_Parse(parser, entry, sprintf(entry, "<link href='/articles/2024/number-%d'/>", i), 0);
    XML_Parse(parser, "</feed>", 7, 1);
    XML_ParserFree(parser);
    printf("last %s\n", last);
    free(last);
}
