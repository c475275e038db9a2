/* Which session a new link belongs to, and where each lane resumes on it. */
#include "transport/session/lanes.h"

void session_welcome(const struct session *session, struct wire_hello *welcome)
{
	welcome->cookie = session->cookie;
	welcome->peer_cookie = session->peer_cookie;
	welcome->generation = session->generation;
	welcome->max_message = session->limits.max_message;
	for (unsigned int lane = 0; lane < WIRE_LANES; lane++)
		welcome->delivered[lane] = session->in[lane].delivered;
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

enum session_verdict session_judge(const struct session *session, const struct wire_hello *hello)
{
	bool same_instance = hello->nonce == session->peer_nonce;
	bool same_session = same_instance && hello->cookie == session->peer_cookie;

	if (hello->peer_cookie && hello->peer_cookie != session->cookie)
		return SESSION_UNKNOWN;
	/* If the hello names our cookie here, the peer took a link whose welcome never reached us.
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

bool session_can_join(const struct session *session, const struct wire_hello *greeting)
{
	if (session->peer_cookie && session->peer_cookie != greeting->cookie)
		return false;
	for (unsigned int lane = 0; lane < WIRE_LANES; lane++)
		if (greeting->delivered[lane] > session->out[lane].whole)
			return false;
	return true;
}

void session_join(struct session *session, const struct wire_hello *greeting)
{
	session_unlink(session);
	session->peer_cookie = greeting->cookie;
	session->peer_nonce = greeting->nonce;
	session->offers = greeting->features & WIRE_FEATURE_OFFERS;
	session->peer_max_message = greeting->max_message;
	session_note_generation(session, greeting->generation);
	session->open_generation = session->generation;
	for (unsigned int lane = 0; lane < WIRE_LANES; lane++) {
		/* The old link may have delivered more since our hello was written. */
		if (session->in[lane].delivered)
			session->ack_due |= lane_bit(lane);
		outbound_ack(session, lane, greeting->delivered[lane]);
	}
}
