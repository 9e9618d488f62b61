#include "series/service.h"

#include <limits.h>

#include "process/find.h"
#include "profile/merge.h"
#include "util/intern.h"
#include "util/text.h"

static bool is_open(const struct service *service, pid_t pid)
{
    for (size_t i = 0; i < service->sources.count; i++)
        if (service->sources.items[i].process.pid == pid)
            return true;
    return false;
}

static void add_new_sources(struct service *service)
{
    if (service->family.members.count)
        family_update(&service->family, true);
    for (size_t i = 0; i < service->family.members.count; i++) {
        const struct process *process = &service->family.members.items[i];
        struct source source = {.process = *process};
        if (!is_open(service, process->pid) && find_successor(&source, service->folder))
            vector_push(&service->sources, source);
    }
}

struct error *service_open(const char *target, struct service_options options,
                           struct service *service)
{
    *service = (struct service){.folder = find_folder(options.folder)};
    struct source first;
    struct error *error = (options.may_be_dead ? live_process_open : live_process_open_running)(
        target, options.folder, &first);
    if (!error)
        vector_push(&service->sources, first);
    struct process named;
    if (options.with_children && process_read(process_parse_pid(target), &named))
        vector_push(&service->family.members, named);
    add_new_sources(service);
    if (!service->sources.count) {
        service_close(service);
        return error;
    }
    service->has_stand_in = error != NULL;
    if (error)
        error_warn("%s is left out: %s", target, error_message(error));
    error_free(error);
    return NULL;
}

void service_close(struct service *service)
{
    for (size_t i = 0; i < service->sources.count; i++)
        source_close(&service->sources.items[i]);
    vector_free(&service->sources);
    family_free(&service->family);
    profile_free(&service->departed);
}

static void remove_source(struct service *service, struct loader *loader, size_t index)
{
    struct source *source = &service->sources.items[index];
    struct profile last;
    struct error *error = loader_read_process(loader, source, &last);
    for (size_t i = 0; i < last.samples.count; i++)
        last.samples.items[i].values[HEAP_INUSE_SPACE] =
            last.samples.items[i].values[HEAP_INUSE_OBJECTS] = 0;
    if (error || service->departed.types.count) {
        error_free(error ?: merge_add(&service->departed, &last));
        profile_free(&last);
    } else {
        service->departed = last;
    }
    source_close(source);
    memmove(source, source + 1, (--service->sources.count - index) * sizeof(*source));
}

bool service_follow(struct service *service, struct loader *loader)
{
    while (!live_process_follow(service->sources.items, service->folder)) {
        if (!service->has_stand_in)
            return false;
        add_new_sources(service);
        if (service->sources.count == 1)
            return false;
        remove_source(service, loader, 0);
    }
    return true;
}

/* An empty profile of the same types, to which merge_add then copies the samples. */
static struct error *copy_departed(const struct service *service, struct profile *copy)
{
    const struct profile *departed = &service->departed;
    *copy = (struct profile){.source = departed->source, .default_type = departed->default_type};
    vector_append(&copy->types, departed->types.items, departed->types.count);
    return merge_add(copy, departed);
}

static void free_profiles(struct service_profiles *profiles)
{
    for (size_t i = 0; i < profiles->count; i++)
        profile_free(&profiles->items[i]);
    vector_free(profiles);
}

struct error *service_read(struct service *service, struct loader *loader,
                           struct service_profiles *profiles)
{
    for (size_t i = service->sources.count - 1; i > 0; i--)
        if (source_state(&service->sources.items[i]) != SOURCE_RUNNING)
            remove_source(service, loader, i);
    add_new_sources(service);
    *profiles = (struct service_profiles){0};
    struct error *error =
        loader_read_process(loader, service->sources.items, vector_extend(profiles, 1));
    for (size_t i = 1; i < service->sources.count && !error; i++)
        error = loader_read_process(loader, &service->sources.items[i], vector_extend(profiles, 1));
    if (!error && service->departed.types.count)
        error = copy_departed(service, vector_extend(profiles, 1));
    if (error)
        free_profiles(profiles);
    return error;
}

struct error *service_sum(struct service_profiles *profiles, struct profile *sum)
{
    *sum = profiles->items[0];
    profiles->items[0] = (struct profile){0};
    const double duration = sum->duration; /* The processes ran side by side. */
    struct error *error = NULL;
    for (size_t i = 1; i < profiles->count && !error; i++)
        error = merge_add(sum, &profiles->items[i]);
    sum->duration = duration;
    free_profiles(profiles);
    if (error)
        profile_free(sum);
    return error;
}

struct error *service_read_sum(struct service *service, struct loader *loader, struct profile *sum)
{
    struct service_profiles profiles;
    *sum = (struct profile){0};
    TRY(service_read(service, loader, &profiles));
    return service_sum(&profiles, sum);
}

static const char *name_beside(const char *path, pid_t pid)
{
    const char *name = text_basename(path);
    const char *ending = strrchr(name + (*name == '.'), '.') ?: name + strlen(name);
    return intern_format("%.*s_%d%s", (int)(ending - path), path, pid, ending);
}

struct error *service_save(const struct service *service, const char *path,
                           void (*saved)(const struct source *source, const char *path))
{
    for (size_t i = 0; i < service->sources.count; i++) {
        const struct source *source = &service->sources.items[i];
        const char *name = i && path ? name_beside(path, source->process.pid) : path;
        TRY(live_process_save(source, &name));
        saved(source, name);
    }
    return NULL;
}
