#include "pingpong/result.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* NAN stands for what was not measured. */
struct figures {
	struct counts counts;
	double seconds;
	double messages_per_s;
	double mib_per_s;
	double max_pause_ms;
	/* One way, in microseconds. */
	double mean, p50, p99, max;
};

static struct figures work_out(const struct result *result, const struct client *client)
{
	const struct phase *phase = &client->phase;
	const struct histogram *trips = &phase->round_trips;
	struct figures figures = { .counts = client_counts(client) };
	double scale = trips->count ? 1 / 2000.0 : NAN;
	uint64_t pause = phase->max_pause, last = atomic_load(&client->progress);

	/* A run that was given up ended in a pause. */
	if (!phase->reported && result->stopped > last && result->stopped - last > pause)
		pause = result->stopped - last;
	figures.max_pause_ms = phase->began ? seconds_of(pause) * 1000 : NAN;
	if (phase->ended > phase->began) {
		figures.seconds = seconds_of(phase->ended - phase->began);
		figures.messages_per_s = (double)figures.counts.received / figures.seconds;
		figures.mib_per_s = (double)figures.counts.bytes / (1 << 20) / figures.seconds;
	}
	figures.mean = trips->count ? (double)trips->sum / (double)trips->count * scale : NAN;
	figures.p50 = (double)histogram_percentile(trips, 50) * scale;
	figures.p99 = (double)histogram_percentile(trips, 99) * scale;
	figures.max = (double)trips->max * scale;
	return figures;
}

static void set_count(json_t *object, const char *key, uint64_t value)
{
	json_object_set_new(object, key, json_integer((json_int_t)value));
}

static void print_json(const struct result *result, const struct client *client,
		       const struct figures *figures)
{
	json_t *out = path_json(&result->status);

	set_count(out, "sent", client->phase.sent);
	set_count(out, "received", figures->counts.received);
	set_count(out, "lost", client_lost(client));
	set_count(out, "duplicated", figures->counts.duplicated);
	set_count(out, "reordered", figures->counts.reordered);
	set_count(out, "corrupt", figures->counts.corrupt);
	set_count(out, "reconnects", result->status.reconnects);
	set_count(out, "resets", client->resets);
	set_count(out, "warmup_errors", client->warmup_errors);
	set_count(out, "bytes", figures->counts.bytes);
	object_with(out,
		    json_pack("{s{so so so so} so so so so so? sO?}", "latency_us", "mean",
			      figure_json(figures->mean), "p50", figure_json(figures->p50), "p99",
			      figure_json(figures->p99), "max", figure_json(figures->max),
			      "messages_per_s", figure_json(figures->messages_per_s), "mib_per_s",
			      figure_json(figures->mib_per_s), "seconds",
			      figure_json(figures->seconds), "max_pause_ms",
			      figure_json(figures->max_pause_ms), "error",
			      result->error[0] ? cli_json_string(result->error) : NULL, "counters",
			      result->counters));
	cli_print_json(out);
}

static void print_text(const struct result *result, const struct client *client,
		       const struct figures *figures)
{
	const struct rmsg_connection_status *status = &result->status;

	printf("path       %s", status->transport);
	if (status->device[0])
		printf(", %s, GID %s (index %u)", status->device, status->gid, status->gid_index);
	printf(", %s, %" PRIu64 " reconnects\n", client->plan.lossless ? "lossless" : "lossy",
	       status->reconnects);
	printf("messages   %" PRIu64 " sent, %" PRIu64 " received, %" PRIu64 " lost, %" PRIu64
	       " duplicated, %" PRIu64 " reordered",
	       client->phase.sent, figures->counts.received, client_lost(client),
	       figures->counts.duplicated, figures->counts.reordered);
	if (client->plan.verify || figures->counts.corrupt)
		printf(", %" PRIu64 " corrupt", figures->counts.corrupt);
	if (!isnan(figures->mean))
		printf("\none way    mean %.2f us, p50 %.2f, p99 %.2f, max %.2f", figures->mean,
		       figures->p50, figures->p99, figures->max);
	printf("\nrate       %.0f messages/s, %.2f MiB/s, over %.3f s; longest pause %.1f ms\n",
	       figures->messages_per_s, figures->mib_per_s, figures->seconds,
	       figures->max_pause_ms);
}

static void explain(const struct result *result, const struct client *client)
{
	if (result->error[0])
		cli_error("%s", result->error);
	if (client->warming && client->phase.sent)
		cli_notice("the run ended during the warm-up, so the counts are of that");
	if (client->plan.stream && client->phase.sent && !client->phase.reported)
		cli_notice("the server's counts never came, so every message counts as lost");
	if (client->warmup_errors)
		cli_error("%" PRIu64 " messages of the warm-up were lost, duplicated, "
			  "reordered or corrupt",
			  client->warmup_errors);
	if (client->resets && !client->plan.lossless && client->phase.reported &&
	    client_lost(client))
		cli_notice("a lossy connection drops what is in flight when its link fails; "
			   "--lossless replays it");
}

int result_print(const struct result *result, const struct client *client, bool json)
{
	struct figures figures = work_out(result, client);

	if (json)
		print_json(result, client, &figures);
	else if (client->phase.began)
		print_text(result, client, &figures);
	fflush(stdout);
	explain(result, client);
	return result->error[0] || client->warmup_errors || client_faults(client);
}
