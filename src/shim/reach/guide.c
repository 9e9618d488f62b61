#include "shim/reach/guide.h"

struct guide guide;
