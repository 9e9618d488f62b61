/* A process that listens on a socket is a service, however busy it is. */
#include "shim/hooks/startup.h"
#include "shim/loader/next.h"
#include "shim/output/activity.h"

#include <sys/socket.h>

HOOK int listen(int socket, int backlog)
{
    startup_mode();
    activity_note_listening();
    return next.listen(socket, backlog);
}
