/* A context's keys, kept in step with ms_psk_file. */
#ifndef TRANSPORT_SECURE_KEYRING_H
#define TRANSPORT_SECURE_KEYRING_H

#include "transport/base/runtime.h"
#include "transport/secure/proof.h"

struct keyring;

/* Sets the runtime's `security`, and with a key its `keyring`. Blocks to read the file. */
int keyring_create(struct runtime *runtime, struct rmsg_error *error);
/* Once the loops run: logs how links are protected, and begins to watch any file. */
void keyring_start(struct runtime *runtime);
/* NULL is allowed. */
void keyring_destroy(struct keyring *keyring);

/* Any thread. A handshake with the keys as they are now, or NULL if out of memory. */
struct proof *keyring_prove(struct keyring *keyring, bool dials);

#endif
