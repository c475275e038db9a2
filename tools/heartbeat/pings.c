#include "heartbeat/pings.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "heartbeat/osd.h"

#define PUBLICATION_SECONDS 1.0

/* Times are seconds, and NAN where there is none. */
struct ping_row {
	int peer;
	enum network network;
	double means[3];
	double worst;
	double last;
	double last_reply;
};

static struct ping_row row_of(const struct peer *peer, enum network network, double now)
{
	const struct route *route = &peer->routes[network];
	struct ping_row row = {
		.peer = peer->info.id,
		.network = network,
		.means = { means_over(&route->means, now, 1), means_over(&route->means, now, 5),
			   means_over(&route->means, now, 15) },
		.last = route->round_trip,
		.last_reply = route->last_reply,
	};

	row.worst = fmax(row.means[0], fmax(row.means[1], row.means[2]));
	return row;
}

static int worst_first(const void *a, const void *b)
{
	const struct ping_row *first = a, *second = b;

	return (first->worst < second->worst) - (first->worst > second->worst);
}

void pings_publish(struct osd *osd, double now)
{
	struct pings *pings = &osd->ping_table;
	size_t peers = 0, count = 0;
	struct ping_row *rows, *old;
	const struct peer *peer;

	if (!pings->wanted || now < pings->next_publication)
		return;
	pings->next_publication = now + PUBLICATION_SECONDS;
	LIST_FOREACH(peer, &osd->peers, list)
		peers++;
	rows = calloc(peers * NETWORKS + 1, sizeof(*rows));
	if (!rows)
		return;
	LIST_FOREACH(peer, &osd->peers, list) {
		for (enum network network = FRONT; network < NETWORKS; network++) {
			rows[count] = row_of(peer, network, now);
			if (!isnan(rows[count].worst))
				count++;
		}
	}
	qsort(rows, count, sizeof(*rows), worst_first);
	pthread_mutex_lock(&pings->lock);
	old = pings->rows;
	pings->rows = rows;
	pings->count = count;
	pthread_mutex_unlock(&pings->lock);
	free(old);
}

/* The keys are Ceph's, and so is the unit: milliseconds. */
static json_t *row_json(const struct osd *osd, const struct ping_row *row)
{
	double age = monotonic_seconds() - row->last_reply;

	return json_pack(
		"{si si ss sb s{so so so} so so}", "from osd", osd->self.id, "to osd", row->peer,
		"interface", network_name(row->network), "stale", age > osd->rules.grace, "average",
		"1min", figure_json(row->means[0] * 1000), "5min",
		figure_json(row->means[1] * 1000), "15min", figure_json(row->means[2] * 1000),
		"last", figure_json(row->last * 1000), "age_s", figure_json(age));
}

static int read_threshold(const char *text, double *ms, struct rmsg_error *error)
{
	char *end;

	*ms = strtod(text, &end);
	if (end != text && !*end && *ms >= 0 && *ms <= 1e12)
		return 0;
	snprintf(error->text, sizeof(error->text),
		 "the threshold '%.40s' is not a number of milliseconds; 0 lists every peer", text);
	return -EINVAL;
}

static int dump(void *arg, const char *const *args, FILE *reply, struct rmsg_error *error)
{
	struct osd *osd = arg;
	struct pings *pings = &osd->ping_table;
	double threshold = osd->slow_after * 1000;
	json_t *entries, *document;
	int failed = 0;

	if (args[0] && read_threshold(args[0], &threshold, error))
		return -EINVAL;
	entries = json_array();
	pthread_mutex_lock(&pings->lock);
	for (size_t i = 0; i < pings->count && pings->rows[i].worst * 1000 >= threshold; i++)
		failed |= json_array_append_new(entries, row_json(osd, &pings->rows[i]));
	pthread_mutex_unlock(&pings->lock);
	document = json_pack("{so so}", "threshold", figure_json(threshold), "entries", entries);
	failed |= json_dumpf(document, reply, JSON_INDENT(4) | JSON_REAL_PRECISION(15));
	fputc('\n', reply);
	json_decref(document);
	return failed ? -ENOMEM : 0;
}

int pings_offer(struct osd *osd, const struct rmsg_conf *conf)
{
	static const struct rmsg_admin_command command = {
		.size = sizeof(command),
		.name = "dump_osd_network",
		.parameters = "[value]",
		.help = "Peers whose mean ping takes at least this many milliseconds, worst first",
		.run = dump,
	};
	struct rmsg_error error = { "" };

	osd->ping_table.wanted = !option_empty(conf, "admin_socket");
	return daemon_status(rmsg_admin_register(osd->daemon.context, &command, osd, &error),
			     &error);
}

void pings_clear(struct pings *pings)
{
	free(pings->rows);
	pthread_mutex_destroy(&pings->lock);
}
