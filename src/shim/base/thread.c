#include "shim/base/thread.h"

#include "common/record.h"
#include "shim/base/os.h"

#include <string.h>
#include <sys/prctl.h>

__thread struct thread_state thread_self __attribute__((tls_model("initial-exec")));

static char names[RECORD_MAX_THREAD_NAMES][RECORD_THREAD_NAME_SIZE];
static uint32_t name_count;
uint32_t thread_name_generation = 1;
bool thread_has_raw_sibling;
uint32_t thread_id_offset;

static int32_t id_in_descriptor(void)
{
    return *(const int32_t *)(os_thread_pointer() + thread_id_offset);
}

bool thread_is_new(void)
{
    return thread_self.descriptor_id != id_in_descriptor();
}

int thread_id(void)
{
    if (thread_self.id <= 0)
        thread_self.id = (int32_t)OS_CALL(SYS_gettid);
    return thread_self.id;
}

static uint16_t intern_own_name(void)
{
    char name[RECORD_THREAD_NAME_SIZE] = "";
    if (OS_CALL(SYS_prctl, PR_GET_NAME, name) < 0)
        return 0;
    for (uint32_t id = 1; id <= name_count; id++)
        if (memcmp(names[id], name, sizeof name) == 0)
            return (uint16_t)id;
    if (name_count + 1 == RECORD_MAX_THREAD_NAMES)
        return 0;
    memcpy(names[name_count + 1], name, sizeof name);
    return (uint16_t)++name_count;
}

void thread_look_up_name(void)
{
    if (thread_id_offset && thread_is_new()) {
        thread_self.descriptor_id = id_in_descriptor();
        thread_self.id = 0;
        thread_self.filters_spared = 0;
    }
    thread_self.name_generation = __atomic_load_n(&thread_name_generation, __ATOMIC_RELAXED);
    thread_self.name = intern_own_name();
}

uint32_t thread_name_count(void)
{
    return name_count;
}

const char *thread_name(uint32_t id)
{
    return names[id];
}

void thread_names_changed(void)
{
    __atomic_fetch_add(&thread_name_generation, 1, __ATOMIC_RELAXED);
}
