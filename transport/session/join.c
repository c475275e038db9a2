/* Decides which session a new link belongs to, and where each lane resumes on that link. */
#include "transport/session/lanes.h"

void session_welcome(const struct session *session, struct wire_hello *welcome)
{
	welcome->cookie = session->cookie;
	welcome->peer_cookie = session->peer_cookie;
	welcome->generation = session->generation;
	welcome->max_message = session->limits.max_message;
	for (unsigned int lane = 0; lane < WIRE_LANES; lane++) {
		welcome->delivered[lane] = session->in[lane].delivered;
		welcome->discarded[lane] = session->in[lane].discard_end;
	}
}

void session_hello(struct session *session, struct wire_hello *hello)
{
	session->generation++;
	session_welcome(session, hello);
}

void session_note_generation(struct session *session, uint64_t generation)
{
	session->generation = MAX(session->generation, generation);
}

enum session_verdict session_classify_hello(const struct session *session,
					    const struct wire_hello *hello)
{
	bool same_instance = hello->nonce == session->peer_nonce;
	bool same_session = same_instance && hello->cookie == session->peer_cookie;

	if (hello->peer_cookie && hello->peer_cookie != session->cookie)
		return SESSION_UNKNOWN;
	/*
	 * The hello may already name our cookie, if the peer accepted an earlier link whose welcome
	 * never reached us.
	 */
	if (!session->peer_cookie)
		return SESSION_JOIN;
	if (same_session)
		return hello->generation > session->open_generation ? SESSION_JOIN : SESSION_STALE;
	if (hello->peer_cookie)
		return SESSION_UNKNOWN;
	return same_instance && hello->cookie < session->peer_cookie ? SESSION_STALE :
								       SESSION_RESTART;
}

bool session_can_join(const struct session *session, const struct wire_hello *hello)
{
	if (session->peer_cookie && session->peer_cookie != hello->cookie)
		return false;
	for (unsigned int lane = 0; lane < WIRE_LANES; lane++)
		if (hello->delivered[lane] > session->out[lane].whole)
			return false;
	return true;
}

void session_join(struct session *session, const struct wire_hello *hello)
{
	bool checks_bulk = hello->checks & WIRE_CHECK_DATA;

	session_unlink(session);
	/* The running CRC of a partial message is valid only if every link has computed it. */
	for (unsigned int lane = 0; checks_bulk != session->checks_bulk && lane < WIRE_LANES;
	     lane++)
		inbound_drop_partial(session, lane);
	session->peer_cookie = hello->cookie;
	session->peer_nonce = hello->nonce;
	session->can_rendezvous = hello->features & WIRE_FEATURE_RENDEZVOUS;
	session->checks_bulk = checks_bulk;
	session->checks_reads = hello->checks & (WIRE_CHECK_DATA | WIRE_CHECK_READS);
	session->peer_max_message = hello->max_message;
	session_note_generation(session, hello->generation);
	session->open_generation = session->generation;
	/* The unclaimed message may have been kept, in which case it is not replayed. */
	if (session->goodbye == RMSG_CAUSE_UNCLAIMED)
		session->due |= SESSION_DUE_GOODBYE;
	for (unsigned int lane = 0; lane < WIRE_LANES; lane++) {
		/* The old link may have delivered more since our hello was written. */
		if (session->in[lane].delivered)
			session->ack_due |= lane_bit(lane);
		/* Any of the ranges that were reported on the old link may have been lost. */
		session->in[lane].discard_start = 0;
		if (session->in[lane].discard_end)
			session->discard_due |= lane_bit(lane);
		if (session->in[lane].debt)
			lane_set_due(session, lane, LANE_DUE_GRANT, true);
		outbound_discard(session, lane, 0, hello->discarded[lane]);
		outbound_ack(session, lane, hello->delivered[lane]);
		session->out[lane].awaits_resume =
			session->out[lane].begun > session->out[lane].acked;
		if (session->out[lane].awaits_resume)
			lane_set_due(session, lane, LANE_DUE_ASK_RESUME, true);
	}
}
