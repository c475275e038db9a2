/*
 * The handshake of a link that has a key, at both ends. What arrives outside TLS may be anyone's:
 * it can end this link, and touches no session.
 */
#include "common/text.h"
#include "transport/messenger/connection.h"
#include "transport/secure/keyring.h"

void prove_forget(struct channel *channel)
{
	proof_destroy(channel->proof);
	channel->proof = NULL;
}

static void give_up(struct channel *channel)
{
	/* A static string, which outlasts the proof. */
	const char *fault = proof_fault(channel->proof);

	prove_forget(channel);
	if (channel->dialled)
		link_fail(&channel->link, RMSG_CAUSE_AUTH_FAILED,
			  "the listener did not prove that it holds the key: %s", fault);
	else
		accept_refuse(channel, RMSG_CAUSE_AUTH_FAILED,
			      "the dialler did not prove that it holds the key: %s", fault);
}

static void send_flight(struct channel *channel)
{
	uint8_t flight[WIRE_FLIGHT_MAX];
	size_t len = proof_flight(channel->proof, flight, sizeof(flight));
	bool may_retry = channel->dialled && channel->state == CHANNEL_PROVING &&
			 proof_tries_left(channel->proof);

	if (len)
		channel_send_record(channel, WIRE_PROOF, may_retry, flight, len);
	else
		link_fail(&channel->link, RMSG_CAUSE_NO_RESOURCES,
			  "OpenSSL made no flight that fits a frame");
}

void prove_send(struct channel *channel, const uint8_t *greeting, size_t len)
{
	if (proof_write(channel->proof, greeting, len))
		send_flight(channel);
	else
		link_fail(&channel->link, RMSG_CAUSE_NO_RESOURCES, "encrypting the greeting: %s",
			  proof_fault(channel->proof));
	if (!channel->dialled)
		prove_forget(channel);
}

static bool has_proof(struct channel *channel)
{
	if (!channel->proof)
		channel->proof =
			keyring_prove(channel->link.site->runtime->keyring, channel->dialled);
	if (!channel->proof)
		link_fail_errno(&channel->link, RMSG_CAUSE_NO_RESOURCES, "authenticating", -ENOMEM);
	return channel->proof;
}

void prove_dial(struct channel *channel)
{
	if (!has_proof(channel))
		return;
	if (proof_dial(channel->proof) == PROOF_CONTINUE)
		send_flight(channel);
	else
		give_up(channel);
}

static void take_unproven(struct channel *channel, const struct wire_record *record)
{
	struct wire_reject reject;

	if (!channel->dialled) {
		prove_forget(channel);
		accept_refuse(channel, RMSG_CAUSE_AUTH_FAILED,
			      "the listener requires a key, and the dialler has none; give both "
			      "ends the same ms_psk_file");
	} else if (record->kind == WIRE_NEXT_KEY && channel->state == CHANNEL_PROVING) {
		prove_dial(channel);
	} else if (record->kind == WIRE_REJECT &&
		   !wire_reject_read(&reject, record->payload, record->arg)) {
		link_fail(&channel->link, RMSG_CAUSE_AUTH_FAILED,
			  "the peer says, without proof: %s", reject.text);
	} else {
		link_fail(&channel->link, RMSG_CAUSE_AUTH_FAILED,
			  "the listener answered without proving that it holds the key");
	}
}

static void lack_key(struct channel *channel, bool has_another)
{
	if (has_another && proof_tries_left(channel->proof)) {
		channel_send_record(channel, WIRE_NEXT_KEY, 0, (const uint8_t *)"", 0);
		return;
	}
	text_copy(channel->key_id, sizeof(channel->key_id), proof_key_id(channel->proof));
	prove_forget(channel);
	accept_refuse(channel, RMSG_CAUSE_AUTH_FAILED,
		      "the keys differ: the listener lacks the dialler's, ID %s; give both ends "
		      "the same ms_psk_file",
		      channel->key_id);
}

static void take_greeting(struct channel *channel)
{
	uint8_t greeting[1 + WIRE_GREETING_MAX];
	size_t len = proof_read(channel->proof, greeting, sizeof(greeting));

	if (len)
		channel_take_greeting(channel, greeting[0], greeting + 1, len - 1);
	else
		give_up(channel);
}

/* The dialler's hello shares a flight with its last word of the handshake. */
static void finish(struct channel *channel)
{
	if (channel_security(channel) == RMSG_SECURITY_ENCRYPTED) {
		channel->seal = proof_seal(channel->proof);
		if (!channel->seal) {
			link_fail(&channel->link, RMSG_CAUSE_NO_RESOURCES,
				  "making the link's keys: %s", proof_fault(channel->proof));
			return;
		}
	}
	text_copy(channel->key_id, sizeof(channel->key_id), proof_key_id(channel->proof));
	channel->state = CHANNEL_GREETING;
	if (channel->dialled)
		greet_send_hello(channel);
	else
		take_greeting(channel);
}

void prove_take(struct channel *channel, const struct wire_record *record)
{
	if (record->kind != WIRE_PROOF) {
		take_unproven(channel, record);
		return;
	}
	if (record->arg > WIRE_FLIGHT_MAX) {
		link_fail(&channel->link, RMSG_CAUSE_PROTOCOL,
			  "a TLS flight of %u bytes came; the most is %d", record->arg,
			  WIRE_FLIGHT_MAX);
		return;
	}
	if (!has_proof(channel))
		return;
	/* A stranger cannot keep its place this way for long: its tries are counted. */
	channel->link.patience.advanced = true;
	switch (proof_take(channel->proof, record->payload, record->arg)) {
	case PROOF_FAILED:
		give_up(channel);
		break;
	case PROOF_UNKNOWN_KEY:
		lack_key(channel, record->value & 1);
		break;
	case PROOF_CONTINUE:
		send_flight(channel);
		break;
	case PROOF_DONE:
		(channel->state == CHANNEL_PROVING ? finish : take_greeting)(channel);
		break;
	}
}
