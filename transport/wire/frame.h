/*
 * Frames to and from bytes; docs/protocol.md has the layout. A frame is payloads, then a table of
 * records, then a trailer, so that two checksum calls cover it however many messages it packs.
 */
#ifndef TRANSPORT_WIRE_FRAME_H
#define TRANSPORT_WIRE_FRAME_H

#include <errno.h>
#include <stdbool.h>

#include "transport/base/bytes.h"

#define WIRE_LANES 4
#define WIRE_SEGMENTS 3
#define WIRE_TRAILER_SIZE 12
#define WIRE_MESSAGE_SIZE 32
#define WIRE_OFFER_SIZE 48
#define WIRE_RECORD_SIZE 16
/* The most offers of one lane that may be unacknowledged. */
#define WIRE_OFFERS_PER_LANE 16
#define WIRE_TABLE_MAX 16384
/* In the lane's byte of a message or an offer; at most one of them. */
#define WIRE_REQUEST 0x40
#define WIRE_REPLY 0x80

enum wire_kind {
	WIRE_MESSAGE = 1,
	WIRE_FRAGMENT = 2,
	/* `value` is how many messages of the lane have been delivered. */
	WIRE_ACK = 3,
	/* Stop sending on the lane: what arrives is being dropped. */
	WIRE_HOLD = 4,
	/* Send again from message `value`, with a window of `arg` bytes. */
	WIRE_RESUME = 5,
	WIRE_KEEPALIVE = 6,
	WIRE_KEEPALIVE_ACK = 7,
	/* The last record on a link. `arg` is an enum rmsg_cause. */
	WIRE_GOODBYE = 8,
	/* A message whose data is not sent, but is there to be read. */
	WIRE_OFFER = 9,
	WIRE_HELLO = 16,
	WIRE_WELCOME = 17,
	WIRE_REJECT = 18,
	/* A flight of TLS. Bit 0 of `value`: the dialler has another key to try. */
	WIRE_PROOF = 19,
	/* The listener lacks that key. */
	WIRE_NEXT_KEY = 20,
};

enum wire_flags {
	/* The sender has nothing more that it can send. */
	WIRE_DRAINED = 1,
	/* It is waiting for an acknowledgement. */
	WIRE_ACK_NOW = 2,
};

/* Which checksums a link uses. The numbers travel in the hello. */
enum wire_checks {
	WIRE_CHECK_HEADER = 1,
	WIRE_CHECK_DATA = 2,
	WIRE_CHECK_ALL = 3,
	/* Encryption, in place of both. This one does not travel. */
	WIRE_CHECK_SEAL = 4,
};

struct wire_header {
	uint64_t tid;
	/* Front, middle and data. */
	uint32_t len[WIRE_SEGMENTS];
	uint16_t type;
	uint8_t lane;
	/* WIRE_REQUEST, WIRE_REPLY or 0. */
	uint8_t role;
};

/* Where an offered message's data is. The checksum is 0 unless the link checks data. */
struct wire_remote {
	uint64_t address;
	uint32_t key;
	uint32_t crc;
};

/* Whether data could be opened to the peer. */
enum wire_exposure {
	WIRE_EXPOSURE_OPEN,
	/* Not in this frame. */
	WIRE_EXPOSURE_LATER,
	/* Send it instead. */
	WIRE_EXPOSURE_REFUSED,
};

struct wire_record {
	enum wire_kind kind;
	/* Only `lane` is set, unless this is a message. */
	struct wire_header header;
	/* The payload's length, in the kinds that have one. */
	uint32_t arg;
	/* In a message, the low 32 bits of its number. */
	uint64_t value;
	const uint8_t *payload;
	struct wire_remote remote;
};

struct wire_writer {
	uint8_t *start;
	uint8_t *payload;
	uint8_t *record;
	/* What is left for payloads and records. */
	size_t room;
	uint8_t table[WIRE_TABLE_MAX];
};

struct wire_reader {
	const uint8_t *payload;
	const uint8_t *table;
	const uint8_t *record;
	const uint8_t *end;
	uint16_t flags;
};

static inline uint64_t wire_header_total(const struct wire_header *header)
{
	return (uint64_t)header->len[0] + header->len[1] + header->len[2];
}

static inline void wire_begin(struct wire_writer *writer, uint8_t *frame, size_t capacity)
{
	writer->start = writer->payload = frame;
	writer->record = writer->table;
	writer->room = capacity - WIRE_TRAILER_SIZE;
}

static inline bool wire_is_empty(const struct wire_writer *writer)
{
	return writer->record == writer->table;
}

/* Whether a message's record fits, with this much payload. The table always has room for an offer.
 */
static inline bool wire_fits(const struct wire_writer *writer, size_t payload)
{
	return writer->room >= WIRE_MESSAGE_SIZE + payload &&
	       writer->record <= writer->table + WIRE_TABLE_MAX - WIRE_OFFER_SIZE;
}

static inline void wire_put_record(struct wire_writer *writer, enum wire_kind kind,
				   unsigned int lane, uint32_t arg, uint64_t value)
{
	put32(writer->record, (uint32_t)kind | lane << 8);
	put32(writer->record + 4, arg);
	put64(writer->record + 8, value);
	writer->record += WIRE_RECORD_SIZE;
	writer->room -= WIRE_RECORD_SIZE;
}

/* `here` is how much of the message this frame holds. */
static inline void wire_put_message(struct wire_writer *writer, const struct wire_header *header,
				    uint64_t number, uint32_t here)
{
	uint8_t *record = writer->record;

	record[0] = WIRE_MESSAGE;
	record[1] = header->lane | header->role;
	put16(record + 2, header->type);
	put32(record + 4, here);
	put64(record + 8, header->tid);
	put32(record + 16, (uint32_t)number);
	put32(record + 20, header->len[0]);
	put32(record + 24, header->len[1]);
	put32(record + 28, header->len[2]);
	writer->record = record + WIRE_MESSAGE_SIZE;
	writer->room -= WIRE_MESSAGE_SIZE;
}

/* Its payload is the front and the middle. */
void wire_put_offer(struct wire_writer *writer, const struct wire_header *header, uint64_t number,
		    const struct wire_remote *remote);

/* Returns where the caller must write the payload of the record that it has just put. */
static inline uint8_t *wire_put_payload(struct wire_writer *writer, size_t len)
{
	uint8_t *at = writer->payload;

	writer->payload += len;
	writer->room -= len;
	return at;
}

/* Returns the frame's length. */
size_t wire_end(struct wire_writer *writer, unsigned int flags, unsigned int checks);

/* 0, or -EBADMSG if the frame is damaged. */
int wire_open(struct wire_reader *reader, const uint8_t *frame, size_t len, unsigned int checks);

static inline bool wire_has_payload(enum wire_kind kind)
{
	return kind <= WIRE_FRAGMENT || kind >= WIRE_OFFER;
}

/* For a lane's byte that is no lane as it stands. 1 or -EPROTO. */
static inline int wire_take_role(struct wire_record *record)
{
	if (record->kind != WIRE_MESSAGE && record->kind != WIRE_OFFER)
		return -EPROTO;
	record->header.role = record->header.lane & WIRE_REPLY ? WIRE_REPLY : WIRE_REQUEST;
	record->header.lane ^= record->header.role;
	return record->header.lane < WIRE_LANES ? 1 : -EPROTO;
}

/* 1, 0 at the end, or -EPROTO. Checks that the record lies within the frame, not what it says. */
static inline int wire_next(struct wire_reader *reader, struct wire_record *record)
{
	const uint8_t *at = reader->record;
	size_t left = (size_t)(reader->end - at);

	if (left < WIRE_RECORD_SIZE)
		return left || reader->payload != reader->table ? -EPROTO : 0;
	record->kind = at[0];
	record->header.lane = at[1];
	record->header.role = 0;
	record->arg = get32(at + 4);
	record->value = get64(at + 8);
	record->payload = reader->payload;
	reader->record += WIRE_RECORD_SIZE;
	if (record->kind == WIRE_MESSAGE || record->kind == WIRE_OFFER) {
		if (left < WIRE_MESSAGE_SIZE)
			return -EPROTO;
		record->header.type = get16(at + 2);
		record->header.tid = record->value;
		record->value = get32(at + 16);
		record->header.len[0] = get32(at + 20);
		record->header.len[1] = get32(at + 24);
		record->header.len[2] = get32(at + 28);
		reader->record = at + WIRE_MESSAGE_SIZE;
	}
	if (record->kind == WIRE_OFFER) {
		if (left < WIRE_OFFER_SIZE)
			return -EPROTO;
		record->remote =
			(struct wire_remote){ get64(at + 32), get32(at + 40), get32(at + 44) };
		reader->record = at + WIRE_OFFER_SIZE;
	}
	if (wire_has_payload(record->kind)) {
		if (record->arg > (size_t)(reader->table - reader->payload))
			return -EPROTO;
		reader->payload += record->arg;
	}
	return record->header.lane < WIRE_LANES ? 1 : wire_take_role(record);
}

#endif
