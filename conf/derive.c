/*
 * Values that follow from others. They are worked out afresh after every change, so the order in
 * which options were given never matters.
 */

#include "common/text.h"
#include "conf/number.h"
#include "conf/profiles.h"
#include "conf/store.h"

/* How many keepalives may be lost before a link fails, unless both times are given. */
#define KEEPALIVES_PER_TIMEOUT 5

/* A value that is already in force keeps its origin. */
static void derive(struct rmsg_conf *conf, const char *name, const char *value, const char *from)
{
	struct conf_slot *slot = &conf->slots[option_find(name) - option_table];

	if (conf_is(conf, name, value))
		return;
	text_copy(slot->derived, sizeof(slot->derived), value);
	slot->derived_from = from;
}

static void derive_unset(struct rmsg_conf *conf, const char *name, double value, const char *from)
{
	char text[32];

	if (!rmsg_conf_is_set(conf, name))
		derive(conf, name, number_format_real(value, text, sizeof(text)), from);
}

static void derive_profile(struct rmsg_conf *conf)
{
	const struct profile *profile = profile_find(rmsg_conf_get(conf, "ms_profile"));

	for (const struct profile_setting *at = profile->settings;
	     at < profile->settings + PROFILE_SETTINGS_MAX && at->option; at++)
		if (!rmsg_conf_is_set(conf, at->option))
			derive(conf, at->option, at->value, "ms_profile");
}

static void derive_transports(struct rmsg_conf *conf)
{
	static const char *const networks[] = { "ms_public_type", "ms_cluster_type" };
	const char *old = "ms_async_transport_type";
	const char *stack = conf_is(conf, old, "rdma") ? "async+rdma" : "async+posix";

	if (conf_is(conf, "ms_type", "async") ||
	    (!rmsg_conf_is_set(conf, "ms_type") && !conf_is(conf, old, "")))
		derive(conf, "ms_type", stack, old);
	for (size_t i = 0; i < ARRAY_SIZE(networks); i++) {
		if (conf_is(conf, networks[i], "async"))
			derive(conf, networks[i], stack, old);
		else if (conf_is(conf, networks[i], ""))
			derive(conf, networks[i], rmsg_conf_get(conf, "ms_type"), "ms_type");
	}
}

const struct conf_class_part conf_class_parts[CONF_CLASS_PARTS] = {
	{ "ms_async_rdma_ecn", 0x03, 0 },
	{ "ms_async_rdma_dscp_value", 0xfc, 2 },
	{ "ms_async_rdma_dscp", 0xff, 0 },
	{ "ms_async_rdma_traffic_class", 0xff, 0 },
};

static void derive_traffic_class(struct rmsg_conf *conf)
{
	int64_t byte = conf_integer(conf, "ms_async_rdma_traffic_class");
	const char *from = NULL;

	for (size_t i = 0; i < CONF_CLASS_PARTS; i++) {
		const struct conf_class_part *part = &conf_class_parts[i];

		if (!rmsg_conf_is_set(conf, part->name))
			continue;
		byte = (byte & ~part->mask) | conf_integer(conf, part->name) << part->shift;
		from = part->name;
	}
	for (size_t i = 0; from && i < CONF_CLASS_PARTS; i++) {
		const struct conf_class_part *part = &conf_class_parts[i];

		derive_unset(conf, part->name, (double)((byte & part->mask) >> part->shift), from);
	}
}

/* Moves whichever of two options is unset, so that `high` is at least `factor` times `low`. */
static void keep_apart(struct rmsg_conf *conf, const char *low, const char *high, double factor)
{
	double low_value = conf_real(conf, low);
	double high_value = conf_real(conf, high);

	if (high_value >= factor * low_value)
		return;
	if (rmsg_conf_is_set(conf, high))
		derive_unset(conf, low, high_value / factor, high);
	else
		derive_unset(conf, high, factor * low_value, low);
}

static bool only_secure(const char *modes)
{
	char mode[16];

	while (text_next_item(&modes, mode, sizeof(mode)) > 0)
		if (!text_equal_nocase(mode, "secure"))
			return false;
	return true;
}

static void derive_secure(struct rmsg_conf *conf)
{
	for (size_t i = 0; i < option_count; i++) {
		const char *name = option_table[i].name;

		if (option_table[i].type == OPTION_MODES && only_secure(rmsg_conf_get(conf, name)))
			derive(conf, "ms_secure", "true", name);
	}
}

void conf_derive(struct rmsg_conf *conf)
{
	for (size_t i = 0; i < option_count; i++)
		conf->slots[i].derived_from = NULL;
	/* First, so that the rules below treat its values as they do the defaults. */
	derive_profile(conf);
	derive_transports(conf);
	derive_traffic_class(conf);
	derive_secure(conf);
	if (conf_is(conf, "ms_async_rdma_type", "iwarp"))
		derive(conf, "ms_async_rdma_cm", "true", "ms_async_rdma_type");
	keep_apart(conf, "ms_keepalive_interval", "ms_keepalive_timeout", KEEPALIVES_PER_TIMEOUT);
	keep_apart(conf, "ms_initial_backoff", "ms_max_backoff", 1);
}
