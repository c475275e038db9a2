#ifndef TRANSPORT_LINK_SELF_H
#define TRANSPORT_LINK_SELF_H

#include "transport/link/link.h"

/* A link whose frames come back to it, for a messenger that sends to itself. */
extern const struct link_ops self_link_ops;

#endif
