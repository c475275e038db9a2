/* The header at the start of every send; docs/protocol.md has the layout. */
#ifndef TRANSPORT_RDMA_SEND_HEADER_H
#define TRANSPORT_RDMA_SEND_HEADER_H

#define AT_TAG 0
#define AT_GRANT 4
#define AT_GIVEBACK 6
#define AT_KIND 8
#define AT_FLAGS 9
#define AT_CRC 12

enum send_kind {
	SEND_FRAME = 1,
	SEND_PROBE = 2,
	/* The header alone. */
	SEND_CONTROL = 3,
};

enum send_flags {
	/* The sender ran out of credits with more to send. */
	FLAG_STARVED = 1,
	/* Give back the credits beyond the floor. */
	FLAG_RECALL = 2,
};

/* The notices are the next flags. */
#define NOTICE_SHIFT 2

#endif
