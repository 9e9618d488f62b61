#include "profile/known_stacks.h"

#include "util/map.h"

bool known_stacks_begin(struct known_stacks *known, const struct profile *profile)
{
    if (known->is_off)
        return false;
    uint64_t hash = 0;
    for (size_t i = 0; i < profile->modules.count; i++) {
        const struct module *module = &profile->modules.items[i];
        /* One address may then be in several modules, and only the site's record says in which. */
        if (module->unloaded)
            return false;
        const uint64_t words[] = {(uintptr_t)module->path,
                                  (uintptr_t)module->build_id,
                                  module->start,
                                  module->end,
                                  module->bias,
                                  module->offset};
        for (size_t word = 0; word < COUNT_OF(words); word++)
            hash = map_hash(hash ^ words[word]) + 1;
    }
    if (hash != known->modules)
        known_stacks_free(known);
    known->modules = hash;
    known->next = 0;
    return true;
}

uint32_t known_stacks_number(struct known_stacks *known, struct cursor text)
{
    size_t size = cursor_size(text);
    const struct key *expected =
        known->next < known->texts.keys.count ? &known->texts.keys.items[known->next] : NULL;
    if (!expected || expected->size != size || memcmp(expected->bytes, text.at, size) != 0)
        known->next = keyset_add(&known->texts, text.at, size);
    if (known->next == known->paths.count)
        vector_push(&known->paths, 0);
    return ++known->next;
}

void known_stacks_learn(struct known_stacks *known, const struct profile *profile,
                        const uint32_t *path_of_sample)
{
    for (size_t i = 0; i < profile->samples.count; i++)
        if (profile->samples.items[i].stack_number)
            known->paths.items[profile->samples.items[i].stack_number - 1] = path_of_sample[i] + 1;
}

void known_stacks_free(struct known_stacks *known)
{
    keyset_free(&known->texts);
    vector_free(&known->paths);
    *known = (struct known_stacks){0};
}
