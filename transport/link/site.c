#include "transport/link/site.h"

#include "transport/link/patience.h"

bool site_begin_handshake(struct link_site *site)
{
	if (atomic_fetch_add(&site->handshakes, 1) < site->runtime->settings.max_handshakes)
		return true;
	site_end_handshake(site);
	patience_note_shortage(site->runtime);
	return false;
}

void site_end_handshake(struct link_site *site)
{
	atomic_fetch_sub(&site->handshakes, 1);
}

const struct ip_addr *site_source(const struct link_site *site, const struct ip_addr *peer)
{
	const struct ip_addr *source = NULL;

	for (size_t i = 0; i < site->bound_count; i++) {
		const struct ip_addr *bound = &site->bound[i];

		if (ip_is_v4(bound) != ip_is_v4(peer) ||
		    ip_is_loopback(bound) != ip_is_loopback(peer))
			continue;
		/* With several to choose from, the route to the peer knows best. */
		if (source || ip_is_any(bound))
			return NULL;
		source = bound;
	}
	return source;
}
