#include "transport/wire/frame.h"

/* The header's checksum is last, and covers the table and the rest of the trailer. */
#define AT_TABLE_LEN 0
#define AT_FLAGS 2
#define AT_DATA_CRC 4
#define AT_HEADER_CRC 8

static uint32_t data_crc(const uint8_t *frame, const uint8_t *table, unsigned int checks)
{
	return checks & WIRE_CHECK_DATA ? crc32c(0, frame, (size_t)(table - frame)) : 0;
}

static uint32_t header_crc(const uint8_t *table, size_t table_len, unsigned int checks)
{
	return checks & WIRE_CHECK_HEADER ? crc32c(0, table, table_len + AT_HEADER_CRC) : 0;
}

void wire_put_offer(struct wire_writer *writer, const struct wire_header *header, uint64_t number,
		    const struct wire_remote *remote)
{
	uint8_t *record = writer->record;

	wire_put_message(writer, header, number, header->len[0] + header->len[1]);
	record[0] = WIRE_OFFER;
	put64(record + 32, remote->address);
	put32(record + 40, remote->key);
	put32(record + 44, remote->crc);
	writer->record = record + WIRE_OFFER_SIZE;
	writer->room -= WIRE_OFFER_SIZE - WIRE_MESSAGE_SIZE;
}

size_t wire_end(struct wire_writer *writer, unsigned int flags, unsigned int checks)
{
	size_t table_len = (size_t)(writer->record - writer->table);
	uint8_t *table = writer->payload;
	uint8_t *trailer = table + table_len;

	memcpy(table, writer->table, table_len);
	put16(trailer + AT_TABLE_LEN, (uint16_t)table_len);
	put16(trailer + AT_FLAGS, (uint16_t)flags);
	put32(trailer + AT_DATA_CRC, data_crc(writer->start, table, checks));
	put32(trailer + AT_HEADER_CRC, header_crc(table, table_len, checks));
	return (size_t)(trailer + WIRE_TRAILER_SIZE - writer->start);
}

int wire_open(struct wire_reader *reader, const uint8_t *frame, size_t len, unsigned int checks)
{
	const uint8_t *trailer;
	const uint8_t *table;
	size_t table_len;

	if (len < WIRE_TRAILER_SIZE)
		return -EBADMSG;
	trailer = frame + len - WIRE_TRAILER_SIZE;
	table_len = get16(trailer + AT_TABLE_LEN);
	if (table_len > len - WIRE_TRAILER_SIZE)
		return -EBADMSG;
	table = trailer - table_len;
	if (get32(trailer + AT_HEADER_CRC) != header_crc(table, table_len, checks) ||
	    get32(trailer + AT_DATA_CRC) != data_crc(frame, table, checks))
		return -EBADMSG;
	*reader = (struct wire_reader){
		.payload = frame,
		.table = table,
		.record = table,
		.end = trailer,
		.flags = get16(trailer + AT_FLAGS),
	};
	return 0;
}
