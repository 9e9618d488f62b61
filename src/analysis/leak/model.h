/* The constants of the verdict. docs/internals/verdicts.md says how they are used, and for each
 * there is a test that fails when it is far off. Times are shares of the run unless they are in
 * seconds. */
#pragma once

/* What counts as most of something, as a part of it worth a word, and as none of it. */
#define MOST 0.5
#define SOME 0.05
#define TRIFLE 0.005

/* Less growth alarms nobody: in any code, and in installed code. */
#define LEAST_BYTES 8192.0
#define LEAST_INSTALLED_BYTES 1048576.0

/* Standard deviations. A rise is certain above the first, which is high since a run has thousands
 * of lines, and is taken for none below the second. */
#define SURE_MARGIN 4.0
#define DOUBT_MARGIN 2.5

/* What comes before may be a start-up. */
#define WARM_UP (1 / 3.0)
/* A shorter time shows neither that growth stopped nor that it lasts. A teardown may take it. */
#define LEAST_PAUSE 0.15
/* A process that lived for fewer seconds had only begun. */
#define LEAST_SECONDS 0.2
/* A service is idle for at least this long. */
#define LEAST_IDLE 0.1

/* Times the deepest fall: a smaller rise may be one more wave. */
#define WAVE_MARGIN 1.5

/* The centroid is the mean time at which a stretch's bytes came, from 0 to 1. Even growth has 0.5.
 * After the warm-up, a square root has 0.46, a logarithm 0.41, and a cache that is 95% full 0.34.
 */
#define EVEN_CENTROID 0.49
#define UNBOUNDED_CENTROID 0.40
#define LEVELLING_CENTROID 0.33

/* So many samples, blocks or threads are no accident. */
enum { FEW = 4, MANY = 16 };
