// A service that reads its routes with libyaml 40 times during one deployment, and then runs on.
#include <stdio.h>
#include <unistd.h>
#include <yaml.h>

static yaml_document_t routes;

static void reload_routes(const char *text, size_t length)
{
    yaml_parser_t parser;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, length);
    yaml_parser_load(&parser, &routes); // Leak: the document before it is not deleted.
    yaml_parser_delete(&parser);
}

int main(void)
{
    static char text[20000];
    size_t length = 0;
    int served = 0;
    for (int i = 0; i < 150; i++)
        length += sprintf(text + length, "- {path: /api/v%d, pool: backend-%d}\n", i, i % 9);
    reload_routes(text, length);
    for (int tick = 0; tick < 1000; tick++) {
        for (int i = 0; tick == 300 && i < 40; i++)
            reload_routes(text, length);
        served += yaml_document_get_root_node(&routes) != NULL;
        usleep(1000);
    }
    yaml_document_delete(&routes);
    printf("served %d\n", served);
}
