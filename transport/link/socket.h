/* The short messages that cross a socket before it carries frames. */
#ifndef TRANSPORT_LINK_SOCKET_H
#define TRANSPORT_LINK_SOCKET_H

#include <stddef.h>
#include <stdint.h>

/* Gives 1 once `len` bytes have come, 0 until then, or a negative errno. */
int socket_read_all(int fd, uint8_t *bytes, size_t len, size_t *have);
int socket_write_all(int fd, const uint8_t *bytes, size_t len);

#endif
