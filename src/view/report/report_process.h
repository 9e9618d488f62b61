/* The list by which the page's reader picks a process. Its table `processes` in the head has
 *
 *   command, pid, parent, started (Unix time)
 *   ending     a few words if it was killed or crashed, or ""
 *   verdict    "leak" for one of note, "growing", "unsure" if something else is news, or ""
 *   remark     a few words on that
 *   frame      the blamed one of its worst finding, or null
 *   most       the most bytes that its heap held
 */
#pragma once

#include "analysis/leak/leaks.h"
#include "view/report/report_data.h"

void report_process_add(struct report_data *data, const struct series *series,
                        const struct leaks *leaks);
