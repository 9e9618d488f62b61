/* Writes into the guide what a scan cannot find out from outside. */
#pragma once

/* For the shim's constructor, since it takes the loader's lock. No scan may begin before it. */
void describe_process(void);

/* The part of that which an attached shim has: its own memory and its samples. It takes no lock. */
void describe_samples(void);

/* Python starts and ends while the process runs. */
void describe_python(void);
