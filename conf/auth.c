/*
 * Binding, starting, `rmsg conf check` and `rmsg doctor` all call conf_check_auth(), so that they
 * apply the same rule.
 */
#include "conf/auth.h"

#include <errno.h>
#include <string.h>

#include "common/error.h"
#include "common/ip.h"
#include "common/text.h"
#include "conf/store.h"

#define MAKE_A_KEY \
	"make a key with 'rmsg keygen FILE', copy it to every host, and set ms_psk_file = FILE"
#define REQUIRED_OPTIONS "auth_cluster_required, auth_service_required and auth_client_required"

static const char *const required_options[] = { OPT_auth_cluster_required,
						OPT_auth_service_required,
						OPT_auth_client_required };

/*
 * A list that contains any method other than none, such as "cephx, none", requests authentication.
 * Links do not negotiate a method, so honouring the none in that list would leave every link
 * unauthenticated. A misspelt method also counts as a request.
 */
static bool auth_is_requested_by(const struct rmsg_conf *conf, const char *option)
{
	const char *methods = rmsg_conf_get(conf, option);
	char method[16];

	while (text_next_item(&methods, method, sizeof(method)))
		if (!text_equal_nocase(method, "none"))
			return true;
	return false;
}

static bool auth_method_is_none(const struct rmsg_conf *conf, const char *option)
{
	const char *methods = rmsg_conf_get(conf, option);
	char method[16];

	return !auth_is_requested_by(conf, option) &&
	       text_next_item(&methods, method, sizeof(method));
}

/*
 * Returns the name of an option that requests authentication, or NULL.
 *
 * In Ceph, auth_supported always overrides the three auth_*_required options. Here, auth_supported
 * = none overrides them only from a source of higher precedence, so that a stale line in a file
 * cannot cancel the same file's request for cephx.
 */
static const char *auth_find_request(const struct rmsg_conf *conf)
{
	if (auth_is_requested_by(conf, OPT_auth_supported))
		return OPT_auth_supported;
	for (size_t i = 0; i < ARRAY_SIZE(required_options); i++) {
		const char *option = required_options[i];
		bool overridden = auth_method_is_none(conf, OPT_auth_supported) &&
				  conf_slot(conf, OPT_auth_supported)->source >
					  conf_slot(conf, option)->source;

		if (auth_is_requested_by(conf, option) && !overridden)
			return option;
	}
	return NULL;
}

static bool auth_is_off(const struct rmsg_conf *conf)
{
	bool all_none = true;

	for (size_t i = 0; i < ARRAY_SIZE(required_options); i++)
		all_none &= auth_method_is_none(conf, required_options[i]);
	return all_none || auth_method_is_none(conf, OPT_auth_supported);
}

static int auth_refuse_encryption(const struct rmsg_conf *conf, struct rmsg_error *error)
{
	const char *mode = conf_slot(conf, OPT_ms_secure)->derived_from;
	struct rmsg_error cited;

	return error_set(error, -EINVAL,
			 "%s asks for encryption, which needs a key; " MAKE_A_KEY
			 ", or to do without encryption %s",
			 conf_cite(conf, mode ? mode : OPT_ms_secure, &cited),
			 mode ? "put crc first in that list" : "set ms_secure = false");
}

/* A short word is probably a misspelling of "none" if it has at most one other character. */
static bool auth_is_misspelt_none(const char *value)
{
	size_t len = strlen(value);
	size_t shared = 0;

	for (size_t i = 0; i < len; i++)
		shared += strchr("noneNONE", value[i]) != NULL;
	return len <= 5 && shared >= 2 && len - shared <= 1;
}

static int auth_refuse_request(const struct rmsg_conf *conf, const char *option,
			       struct rmsg_error *error)
{
	struct rmsg_error cited;

	return error_set(error, -EINVAL,
			 "%s%s asks for authentication, but no key is set (rmsg has no cephx, "
			 "and reads no keyring); " MAKE_A_KEY
			 ". To let anyone in instead, set " REQUIRED_OPTIONS
			 " to none, and auth_supported too if it is set",
			 conf_cite(conf, option, &cited),
			 auth_is_misspelt_none(rmsg_conf_get(conf, option)) ?
				 ", which may be a misspelling of none," :
				 "");
}

static int auth_refuse_listener(const struct rmsg_conf *conf, const char *listener,
				struct rmsg_error *error)
{
	const char *missing[ARRAY_SIZE(required_options)];
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(required_options); i++)
		if (!auth_method_is_none(conf, required_options[i]))
			missing[count++] = required_options[i];
	error_write(error,
		    "cannot listen on %s: no key is set, so only loopback, such as "
		    "public_addr = 127.0.0.1, is allowed; " MAKE_A_KEY
		    ". To let anyone in instead, set " REQUIRED_OPTIONS
		    " (or auth_supported) to none",
		    listener);
	if (count == 1)
		error_append(error, ", of which %s is still missing", missing[0]);
	else if (count == 2)
		error_append(error, ", of which %s and %s are still missing", missing[0],
			     missing[1]);
	return -EINVAL;
}

int conf_check_auth(const struct rmsg_conf *conf, const char *listener, struct rmsg_error *error)
{
	const char *request = auth_find_request(conf);

	if (!conf_is(conf, OPT_ms_psk_file, ""))
		return 0;
	if (conf_is(conf, OPT_ms_secure, "true"))
		return auth_refuse_encryption(conf, error);
	if (request)
		return auth_refuse_request(conf, request, error);
	if (listener && !auth_is_off(conf))
		return auth_refuse_listener(conf, listener, error);
	return 0;
}

/* Host names are not resolved, because the file may be meant for another host. */
static bool addresses_are_loopback(const char *list)
{
	struct ip_list rest = { .rest = list };
	struct ip_host_port given;
	struct ip_addr addr;

	while (ip_list_next(&rest, &given) > 0) {
		if (text_equal_nocase(given.host, "localhost") || !strcmp(given.host, "lo"))
			continue;
		if (ip_parse(given.host, &addr) || !ip_is_loopback(&addr))
			return false;
	}
	return true;
}

static bool subnets_are_loopback(const char *list)
{
	struct ip_subnet subnet;
	char item[IP_TEXT_MAX];

	while (text_next_item(&list, item, sizeof(item))) {
		/* The prefix counts all 128 bits, so 127.0.0.0/8 has 104. */
		if (ip_parse_subnet(item, &subnet) || !ip_is_loopback(&subnet.base) ||
		    subnet.prefix < (ip_is_v4(&subnet.base) ? 104 : 128))
			return false;
	}
	return true;
}

/*
 * Returns the option that determines a network's address, or NULL if that address is a loopback
 * address.
 */
static const char *auth_find_non_loopback(const struct rmsg_conf *conf, const char *address_option,
					  const char *network_option, const char *interface_option)
{
	const char *address = rmsg_conf_get(conf, address_option);

	if (*address)
		return addresses_are_loopback(address) ? NULL : address_option;
	if (conf_is(conf, network_option, "") && !conf_is(conf, interface_option, ""))
		return conf_is(conf, interface_option, "lo") ? NULL : interface_option;
	return subnets_are_loopback(rmsg_conf_get(conf, network_option)) ? NULL : network_option;
}

static const char *auth_find_non_loopback_option(const struct rmsg_conf *conf)
{
	bool is_monitor = !strncmp(conf->entity, "mon.", 4);
	const char *address =
		conf_is(conf, OPT_public_addrv, "") ? OPT_public_addr : OPT_public_addrv;
	const char *option;

	if (!conf_is(conf, OPT_public_bind_addr, ""))
		address = OPT_public_bind_addr;
	else if (is_monitor && !addresses_are_loopback(rmsg_conf_get(conf, OPT_mon_addr)))
		return OPT_mon_addr;
	else if (is_monitor && !conf_is(conf, OPT_mon_host, ""))
		address = OPT_mon_host;
	option = auth_find_non_loopback(conf, address, OPT_public_network,
					OPT_public_network_interface);
	if (option || (is_monitor && !conf_is(conf, OPT_mon_host, "")))
		return option;
	return auth_find_non_loopback(conf, OPT_cluster_addr, OPT_cluster_network,
				      OPT_cluster_network_interface);
}

int rmsg_conf_check_auth(const struct rmsg_conf *conf, enum rmsg_listen_scope scope,
			 struct rmsg_error *error)
{
	const char *option = auth_find_non_loopback_option(conf);
	struct rmsg_error cited;

	switch (scope) {
	case RMSG_LISTEN_LOOPBACK:
		return conf_check_auth(conf, NULL, error);
	case RMSG_LISTEN_CONFIGURED:
		return conf_check_auth(conf, option ? conf_cite(conf, option, &cited) : NULL,
				       error);
	case RMSG_LISTEN_ANYWHERE:
		return conf_check_auth(conf, "every address", error);
	}
	return error_set(error, -EINVAL, "the scope %d is not an enum rmsg_listen_scope", scope);
}
