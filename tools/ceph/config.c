#include "config.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <rmsg/options.h>
#include <rmsg/security.h>

#include "conf/option_names.h"

#define OPT_osd_heartbeat_grace "osd_heartbeat_grace"

static const struct rmsg_option layer_options[] = {
	{ .name = OPT_osd_heartbeat_grace,
	  .type = RMSG_OPTION_SECONDS,
	  .default_value = "20",
	  .help = "Ceph's own option, from which the default of ms_session_timeout follows." },
	{ .name = OPT_rmsg_port_offset,
	  .type = RMSG_OPTION_COUNT,
	  .default_value = "10000",
	  .min = 1,
	  .max = 65534,
	  .help = "For each port on which Ceph listens, the layer listens on that port plus this "
		  "number. It must be the same on every host." },
};

/* These replace the library's defaults. */
static const struct layer_default {
	const char *option;
	const char *value;
} layer_defaults[] = {
	/*
	 * Each connection has its own limit instead. Under a shared limit, the connections that
	 * Ceph has stopped reading would hold up the replies that it is waiting for.
	 */
	{ OPT_ms_dispatch_throttle_bytes, "0" },
	{ OPT_ms_send_queue_bytes, "8M" },
	{ OPT_ms_max_message_size, "2M" },
	/* The layer's sends are copies, and one of LAYER_READ_MIN goes into registered memory. */
	{ OPT_ms_async_rdma_register_bytes, "64K" },
	/* Nothing waits for a send to complete, so an ack can wait for Ceph's own reply. */
	{ OPT_ms_ack_delay, "0.1" },
	/* A host runs many daemons, and each worker busy-polls. Ceph's async+rdma has one too. */
	{ OPT_ms_async_op_threads, "1" },
	/* Ceph decides when a connection is idle. */
	{ OPT_ms_connection_idle_timeout, "0" },
};

/* The layer takes its addresses from Ceph's sockets, and cannot tell Ceph's two networks apart. */
static const char *const unused_options[] = {
	OPT_ms_public_type,
	OPT_ms_cluster_type,
	OPT_public_addr,
	OPT_public_addrv,
	OPT_public_bind_addr,
	OPT_cluster_addr,
	OPT_public_network,
	OPT_cluster_network,
	OPT_public_network_interface,
	OPT_cluster_network_interface,
	OPT_mon_host,
	OPT_mon_host_override,
	OPT_mon_addr,
	OPT_ms_bind_prefer_ipv4,
	OPT_ms_bind_port_min,
	OPT_ms_bind_port_max,
	OPT_ms_bind_retry_count,
	OPT_ms_bind_retry_delay,
};

static bool layer_config_check(const struct rmsg_conf *conf, rmsg_log_fn report, void *report_arg,
			       struct rmsg_error *error)
{
	int64_t largest = 0;

	(void)report;
	(void)report_arg;
	for (size_t i = 0; i < sizeof(unused_options) / sizeof(*unused_options); i++) {
		if (!rmsg_conf_is_set(conf, unused_options[i]))
			continue;
		snprintf(error->text, sizeof(error->text),
			 "rmsg_%s cannot be used: the layer follows the addresses of Ceph's own "
			 "sockets, and rmsg_ms_type applies to all of them; remove the option",
			 unused_options[i]);
		return false;
	}
	rmsg_conf_get_integer(conf, OPT_ms_max_message_size, &largest);
	if (largest >= INT64_C(2) * LAYER_DATA_MAX)
		return true;
	snprintf(error->text, sizeof(error->text),
		 "ms_max_message_size = %s is too small for the layer, which needs %d; remove "
		 "the option",
		 rmsg_conf_get(conf, OPT_ms_max_message_size), 2 * LAYER_DATA_MAX);
	return false;
}

static const struct rmsg_option_table layer_table = {
	.size = sizeof(layer_table),
	.options = layer_options,
	.count = sizeof(layer_options) / sizeof(*layer_options),
	.group = "The Ceph layer",
	.check = layer_config_check,
	.inside_ceph = true,
};

/* A value from ms_profile also counts as the operator's choice. */
static bool layer_config_is_chosen(const struct rmsg_conf *conf, const char *option)
{
	struct rmsg_conf_origin origin = { .size = sizeof(origin) };

	rmsg_conf_get_origin(conf, option, &origin);
	return origin.source != RMSG_CONF_DEFAULT;
}

static int layer_config_set_default(struct rmsg_conf *conf, const char *option, const char *value,
				    struct rmsg_error *error)
{
	return layer_config_is_chosen(conf, option) ? 0 : rmsg_conf_set(conf, option, value, error);
}

/*
 * OSDs ping each other within every 6 s, so more frequent keepalives would only add to the cost of
 * each idle connection. If the operator chooses either option, the other one follows from it.
 */
static int layer_config_set_keepalives(struct rmsg_conf *conf, struct rmsg_error *error)
{
	int err;

	if (layer_config_is_chosen(conf, OPT_ms_keepalive_interval) ||
	    layer_config_is_chosen(conf, OPT_ms_keepalive_timeout))
		return 0;
	err = rmsg_conf_set(conf, OPT_ms_keepalive_timeout, "10", error);
	return err ? err : rmsg_conf_set(conf, OPT_ms_keepalive_interval, "6", error);
}

/*
 * After this time without a link the layer resets Ceph's connection. An OSD then forgets its
 * unanswered pings, so an earlier reset would delay the report of a peer that has stopped.
 */
static int layer_config_set_session_timeout(struct rmsg_conf *conf, struct rmsg_error *error)
{
	double grace = 0;
	char seconds[32];

	rmsg_conf_get_real(conf, OPT_osd_heartbeat_grace, &grace);
	snprintf(seconds, sizeof(seconds), "%.0f", grace < 20 ? 30 : grace + 10);
	return layer_config_set_default(conf, OPT_ms_session_timeout, seconds, error);
}

static int layer_config_set_role_defaults(struct rmsg_conf *conf, struct rmsg_error *error)
{
	/* The name does not end in .asok, because Ceph's tools take each such socket for a daemon.
	 */
	if (strncmp(rmsg_conf_entity(conf), "client.", strlen("client.")) != 0)
		return layer_config_set_default(conf, OPT_admin_socket,
						"$run_dir/$cluster-$name.rmsg", error);
	/* A command's stderr belongs to its user, so only warnings and errors go there. */
	if (!*rmsg_conf_get(conf, OPT_log_file))
		return layer_config_set_default(conf, OPT_debug_ms, "-1", error);
	return 0;
}

int layer_config_load(const char *entity, const char *const *args, struct rmsg_conf **conf,
		      struct rmsg_error *error)
{
	int err = rmsg_conf_load_with(&layer_table, entity, args, conf, error);

	for (size_t i = 0; !err && i < sizeof(layer_defaults) / sizeof(*layer_defaults); i++)
		err = layer_config_set_default(*conf, layer_defaults[i].option,
					       layer_defaults[i].value, error);
	if (!err)
		err = layer_config_set_session_timeout(*conf, error);
	if (!err)
		err = layer_config_set_keepalives(*conf, error);
	if (!err)
		err = layer_config_set_role_defaults(*conf, error);
	if (err) {
		rmsg_conf_destroy(*conf);
		*conf = NULL;
	}
	return err;
}

int layer_config_check_key(const struct rmsg_conf *conf, struct rmsg_error *error)
{
	const char *path = rmsg_conf_get(conf, OPT_ms_psk_file);
	const char *file = rmsg_conf_path(conf);

	if (*path)
		return rmsg_key_file_check(path, NULL, NULL, error);
	snprintf(error->text, sizeof(error->text),
		 "no key is set for %s; make a key with 'rmsg keygen FILE', copy it to every host, "
		 "and set ms_psk_file = FILE in %s",
		 rmsg_conf_entity(conf), file ? file : "ceph.conf, which was not found");
	return -ENOKEY;
}
