/*
 * The keyed handshake as release 1.0 dials it, written on OpenSSL apart from the library's own. A
 * change to both ends of the library at once passes every other test. What it sends can never
 * change.
 */
#ifndef TESTS_COMPAT_KEYED_H
#define TESTS_COMPAT_KEYED_H

#include "transport/wire/hello.h"

/*
 * On a socket that has passed the door of a listener with ms_secure: proves the file's first key,
 * is welcomed, and has an encrypted keepalive answered.
 */
void keyed_dial(int fd, const char *key_file, struct wire_hello *hello);

#endif
