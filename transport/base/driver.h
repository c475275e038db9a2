/* Runs a loop on libevent: in the caller's base, or in a base and thread of its own. */
#ifndef TRANSPORT_BASE_DRIVER_H
#define TRANSPORT_BASE_DRIVER_H

#include "transport/base/loop.h"

struct driver;
struct event_base;

/* A base for one thread alone. */
int driver_make_base(struct event_base **base);

/* Starts `loop`. With no `base`, it runs once driver_spawn() has been called. */
int driver_create(struct loop *loop, struct event_base *base, struct driver **out);
int driver_spawn(struct driver *driver);
/* Ends the thread, if there is one, and waits for it. */
void driver_join(struct driver *driver);
/* Finishes the loop too. */
void driver_destroy(struct driver *driver);

#endif
