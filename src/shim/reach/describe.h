/* Writes into the guide what a scan cannot find out from outside. */
#pragma once

/* For the shim's constructor, since it takes the loader's lock. No scan may begin before it. */
void describe_process(void);

/* Python starts and ends while the process runs. */
void describe_python(void);
