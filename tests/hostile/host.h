/* What differs between the kernel and the simulated world, beyond the stage. */
#ifndef TESTS_HOSTILE_HOST_H
#define TESTS_HOSTILE_HOST_H

#include "tests/contract/harness/node.h"

extern const bool host_is_simulated;

/* Before any node starts. Allows thousands of descriptors, and sends that find no receive. */
void host_prepare(void);
/* Likewise. Makes the limit on locked memory a finite one that binds this process. */
void host_heed_memlock(void);
/* As player_enter(), for calls that may block. */
void host_enter_thread(struct node *node);
/* From now on the node can lock no more. */
void host_exhaust_memlock(struct node *node);

#endif
