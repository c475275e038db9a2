#ifndef TRANSPORT_TCP_TCP_H
#define TRANSPORT_TCP_TCP_H

#include "transport/link/link.h"

/* Frames on the door's socket, each behind its length. */
extern const struct link_ops tcp_link_ops;

#endif
