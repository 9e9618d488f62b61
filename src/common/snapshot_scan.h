/* Writes the records of a snapshot that come from a scan. */
#pragma once

#include "common/snapshot_source.h"

/* The snapshot's id for the scan's module at `index`: an existing one, or one beyond them. */
uint32_t snapshot_scan_module_id(const struct snapshot_source *source, uint32_t index);

/* The latest scan's totals, and why a later one was skipped. */
void snapshot_scan_write_summary(struct emitter *out, const struct snapshot_source *source);

/* What the scan found of one site, with its leads. It follows the site's own record. */
void snapshot_scan_write_reach(struct emitter *out, const struct snapshot_source *source,
                               const struct scan_site *site);

/* The rows of call sites that only the scan has counted. */
void snapshot_scan_write_call_sites(struct emitter *out, const struct snapshot_source *source);
