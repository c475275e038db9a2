/* A transport on SOCK_SEQPACKET UNIX sockets, written from the public headers alone. */
#ifndef TESTS_CONTRACT_SEQPACKET_H
#define TESTS_CONTRACT_SEQPACKET_H

#include <rmsg/transport.h>

/* What rmsg_transport_register() may be given as `arg`: damage to do to the frames sent. */
struct seqpacket_faults {
	/* Flips a bit in the nth frame from now, counting from 1. */
	unsigned int corrupt_nth;
	/* In which byte, modulo the frame's length. */
	size_t corrupt_at;
};

extern const struct rmsg_transport seqpacket_transport;

#endif
