/* The socket's file: private from the start, and never in place of anything but a dead socket. */
#ifndef TRANSPORT_ADMIN_SOCKET_H
#define TRANSPORT_ADMIN_SOCKET_H

#include <sys/stat.h>
#include <sys/un.h>

#include <rmsg/base.h>

struct admin_socket {
	int fd;
	struct sockaddr_un address;
	/* The file that was made, since another may come to have its name. */
	struct stat file;
};

/* Leaves it listening and non-blocking, or else with an `fd` of -1. */
int admin_socket_open(struct admin_socket *sock, const char *path, struct rmsg_error *error);
void admin_socket_close(struct admin_socket *sock);

#endif
