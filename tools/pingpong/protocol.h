/*
 * What a pingpong client and server say to each other, all at one priority and so in order.
 *
 * Each session begins with START, answered by READY. DATA follows, numbered in its tid, and is
 * echoed unless the run is a stream. FINISH is answered by REPORT, or by BUSY while an earlier
 * session of the run is still being counted. The tid of an answer repeats that of its request.
 */
#ifndef TOOLS_PINGPONG_PROTOCOL_H
#define TOOLS_PINGPONG_PROTOCOL_H

#include <rmsg/message.h>

/* A client's entity type selects the server's policy. */
#define SERVER_TYPE "pingpong"
#define LOSSY_TYPE "client"
#define LOSSLESS_TYPE "lossless"

enum pingpong_message {
	PP_DATA = 0x5001,
	PP_START,
	PP_READY,
	PP_FINISH,
	PP_BUSY,
	PP_REPORT,
};

/* The front segment of START, READY and REPORT is a list of little-endian 64-bit words. */
enum start_word {
	START_RUN,
	/* The number of this session's first message. */
	START_FIRST,
	START_MIN_SIZE,
	START_MAX_SIZE,
	START_STREAM,
	START_VERIFY,
	START_WORDS,
};

enum ready_word {
	READY_MAX_SIZE,
	READY_WORDS,
};

enum report_word {
	REPORT_RECEIVED,
	REPORT_BYTES,
	REPORT_DUPLICATED,
	REPORT_REORDERED,
	REPORT_CORRUPT,
	REPORT_WORDS,
};

/* Sends a copy of at most START_WORDS words. Errors: those of rmsg_send(). */
int words_send(struct rmsg_connection *connection, enum pingpong_message type, uint64_t tid,
	       const uint64_t *words, size_t count);
/* 0, or -EBADMSG if the message holds fewer. */
int words_read(const struct rmsg_message *message, uint64_t *words, size_t count);

#endif
