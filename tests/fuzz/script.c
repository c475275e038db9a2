#include "tests/fuzz/script.h"

static struct wire_writer writer;

uint8_t script_byte(struct script *script)
{
	if (!script->left)
		return 0;
	script->left--;
	return *script->at++;
}

struct script script_chunk(struct script *script)
{
	size_t len = script_byte(script);
	struct script chunk;

	len |= (size_t)script_byte(script) << 8;
	chunk = (struct script){ script->at, MIN(len, script->left) };
	script->at += chunk.left;
	script->left -= chunk.left;
	return chunk;
}

struct script script_frame(struct script *script)
{
	static uint8_t frame[UINT16_MAX + WIRE_TABLE_MAX + WIRE_TRAILER_SIZE];
	uint8_t flags = script_byte(script);
	struct script payloads = script_chunk(script);
	struct script table = script_chunk(script);

	wire_begin(&writer, frame, sizeof(frame));
	memcpy(wire_put_payload(&writer, payloads.left), payloads.at, payloads.left);
	writer.record = mempcpy(writer.table, table.at, MIN(table.left, WIRE_TABLE_MAX));
	return (struct script){ frame, wire_end(&writer, flags, WIRE_CHECK_ALL) };
}

void draft_bytes(struct draft *draft, const void *bytes, size_t len)
{
	REQUIRE(len <= sizeof(draft->bytes) - draft->len);
	memcpy(draft->bytes + draft->len, bytes, len);
	draft->len += len;
}

void draft_chunk(struct draft *draft, const void *bytes, size_t len)
{
	DRAFT(draft, (uint8_t)len, (uint8_t)(len >> 8));
	draft_bytes(draft, bytes, len);
}

void draft_record(struct draft *draft, enum wire_kind kind, uint32_t arg, uint64_t value)
{
	static const struct wire_header header = { .len = { 2, 2, 4 } };
	static uint8_t zeros[256];

	wire_begin(&writer, zeros, sizeof(zeros));
	if (kind == WIRE_MESSAGE)
		wire_put_message(&writer, &header, value, arg);
	else if (kind == WIRE_OFFER)
		wire_put_offer(&writer, &header, value, &(struct wire_remote){ 0 });
	else
		wire_put_record(&writer, kind, 0, arg, value);
	DRAFT(draft, 0);
	draft_chunk(draft, zeros, wire_has_payload(kind) ? arg : 0);
	draft_chunk(draft, writer.table, (size_t)(writer.record - writer.table));
}
