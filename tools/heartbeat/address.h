/* The little that the harness needs to do with addresses as text. The library checks them. */
#ifndef TOOLS_HEARTBEAT_ADDRESS_H
#define TOOLS_HEARTBEAT_ADDRESS_H

#include <rmsg/messenger.h>

/*
 * Copies the next monitor of a mon_host list, with Ceph's port if it names none, and advances
 * `list`. Returns false at the end.
 */
bool address_next_monitor(const char **list, char address[RMSG_ADDRESSES_MAX]);

/* The host of the first HOST:PORT or [V6]:PORT in a list, without brackets. Returns `host`. */
char *address_host(const char *addresses, char host[RMSG_ADDRESSES_MAX]);

bool address_is_wildcard(const char *addresses);

/* If `addresses` is a wildcard, makes it the host of `seen` with the same port. */
void address_resolve_wildcard(char addresses[RMSG_ADDRESSES_MAX], const char *seen);

#endif
