/* Which addresses a messenger listens on, or dials from. */
#include <stdio.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/text.h"
#include "gid/netinfo.h"
#include "transport/messenger/messenger.h"

static void append_host_addresses(struct rmsg_error *error)
{
	struct netinfo_address *addresses = NULL;
	int count = netinfo_addresses(&addresses);
	char text[IP_TEXT_MAX];

	for (int i = 0; i < count; i++)
		error_append(error, "%s%s", i ? ", " : ". This host has ",
			     ip_format(&addresses[i].subnet.base, text));
	if (count >= 0)
		free(addresses);
}

static int read_address(const struct settings *settings, const char *text, const char *what,
			struct ip_endpoint *endpoint, struct rmsg_error *error)
{
	const char *rest = text;
	struct ip_host_port given;
	struct ip_host_port extra;

	if (ip_next_host_port(&rest, &given) <= 0 || ip_next_host_port(&rest, &extra))
		return error_set(error, -EINVAL,
				 "%s \"%s\" is not one address: HOST, HOST:PORT or [V6]:PORT", what,
				 text);
	endpoint->port = given.port;
	if (ip_parse(given.host, &endpoint->addr) &&
	    platform_lookup(given.host, settings->bind_ipv4, &endpoint->addr))
		return error_set(error, -EADDRNOTAVAIL, "%s \"%s\": no such host or interface",
				 what, text);
	return 0;
}

static int find_in_networks(const char *networks, const char *option, struct ip_addr *addr,
			    struct rmsg_error *error)
{
	struct netinfo_address *addresses = NULL;
	int count = netinfo_addresses(&addresses);
	const char *rest = networks;
	struct ip_subnet subnet;
	char item[IP_TEXT_MAX];

	if (count < 0)
		return error_set(error, count, "reading this host's addresses: %s",
				 strerror(-count));
	while (text_next_item(&rest, item, sizeof(item)) > 0 && !ip_parse_subnet(item, &subnet)) {
		for (int i = 0; i < count; i++) {
			if (!ip_in_subnet(&addresses[i].subnet.base, &subnet))
				continue;
			*addr = addresses[i].subnet.base;
			addr->scope = ip_is_link_local(addr) && !ip_is_v4(addr) ?
					      addresses[i].interface :
					      0;
			free(addresses);
			return 0;
		}
	}
	free(addresses);
	error_write(error, "%s = %s holds no address of this host", option, networks);
	append_host_addresses(error);
	return -EADDRNOTAVAIL;
}

static int open_listener(struct rmsg_messenger *messenger, struct rmsg_listener *listener,
			 const struct ip_endpoint *address)
{
	if (messenger->custom)
		return custom_listen(messenger->custom, listener, &messenger->site, address);
	return door_open(listener, &messenger->site, address);
}

/* A port that a messenger must leave for the public one, which may bind later; or 0. */
static uint16_t reserved_port(const struct rmsg_messenger *messenger)
{
	const char *text = rmsg_conf_get(messenger->site.runtime->conf, "public_addr");
	struct ip_host_port address;

	if (messenger->network != RMSG_NETWORK_CLUSTER || ip_next_host_port(&text, &address) <= 0)
		return 0;
	return address.port;
}

static int open_free_port(struct rmsg_messenger *messenger, struct rmsg_listener *listener,
			  struct ip_endpoint address, struct rmsg_error *error)
{
	const struct settings *settings = &messenger->site.runtime->settings;
	uint32_t first = address.port ? address.port : settings->port_min;
	uint32_t last = address.port ? address.port : settings->port_max;
	uint32_t reserved = address.port ? 0 : reserved_port(messenger);
	char text[IP_ENDPOINT_TEXT_MAX];
	int code = -EADDRINUSE;

	for (uint32_t port = first; port <= last && code == -EADDRINUSE; port++) {
		address.port = (uint16_t)port;
		if (!reserved || port != reserved)
			code = open_listener(messenger, listener, &address);
	}
	if (!code)
		return 0;
	if (code == -EADDRINUSE && first != last)
		return error_set(
			error, code,
			"every port of %s from ms_bind_port_min = %u to ms_bind_port_max = "
			"%u is in use",
			ip_format(&address.addr, text), first, last);
	error_write(error, "cannot listen on %s: %s", ip_format_endpoint(&address, text),
		    strerror(-code));
	if (code == -EADDRNOTAVAIL)
		append_host_addresses(error);
	return code;
}

static int listen_on(struct rmsg_messenger *messenger, const struct ip_endpoint *address,
		     struct rmsg_error *error)
{
	size_t len = strlen(messenger->addresses);
	char text[IP_ENDPOINT_TEXT_MAX];
	struct rmsg_listener *listener;
	int code;

	if (messenger->listener_count == LINK_ADDRESSES_MAX ||
	    len + 1 + sizeof(text) > sizeof(messenger->addresses))
		return error_set(error, -ENOSPC, "the messenger has too many addresses: %s",
				 messenger->addresses);
	listener = malloc(sizeof(*listener));
	code = listener ? open_free_port(messenger, listener, *address, error) :
			  error_set(error, -ENOMEM, "out of memory");
	if (code) {
		free(listener);
		return code;
	}
	snprintf(messenger->addresses + len, sizeof(messenger->addresses) - len, "%s%s",
		 len ? "," : "", ip_format_endpoint(&listener->address, text));
	messenger->site.bound[messenger->listener_count] = address->addr;
	messenger->listeners[messenger->listener_count++] = listener;
	messenger->site.bound_count = messenger->listener_count;
	return 0;
}

static bool has_only_ipv6(void)
{
	struct netinfo_address *addresses = NULL;
	int count = netinfo_addresses(&addresses);
	bool v4 = false;
	bool v6 = false;

	for (int i = 0; i < count; i++) {
		const struct ip_addr *addr = &addresses[i].subnet.base;

		if (!ip_is_loopback(addr))
			*(ip_is_v4(addr) ? &v4 : &v6) = true;
	}
	if (count >= 0)
		free(addresses);
	return v6 && !v4;
}

static int listen_everywhere(struct rmsg_messenger *messenger, struct rmsg_error *error)
{
	const struct settings *settings = &messenger->site.runtime->settings;
	struct ip_endpoint any = { 0 };
	int code = 0;

	if (!settings->bind_ipv4 && !settings->bind_ipv6)
		return error_set(error, -EINVAL, "ms_bind_ipv4 and ms_bind_ipv6 are both false");
	if (settings->bind_ipv6 ||
	    (!rmsg_conf_is_set(messenger->site.runtime->conf, "ms_bind_ipv6") && has_only_ipv6()))
		code = listen_on(messenger, &any, error);
	if (!code && settings->bind_ipv4 && !ip_parse("0.0.0.0", &any.addr))
		code = listen_on(messenger, &any, error);
	return code;
}

int rmsg_messenger_bind(struct rmsg_messenger *messenger, const char *address,
			struct rmsg_error *error)
{
	const char *what = "the address";
	struct ip_endpoint endpoint = { 0 };
	int code;

	if (messenger->started)
		return error_set(error, -EBUSY, "bind the messenger before starting it");
	if (!address)
		address = messenger_option(messenger, "public_addr", "cluster_addr", &what);
	else if (!*address)
		return error_set(error, -EINVAL, "the address is empty");
	if (*address) {
		code = read_address(&messenger->site.runtime->settings, address, what, &endpoint,
				    error);
		if (messenger->network == RMSG_NETWORK_CLUSTER && !strcmp(what, "public_addr"))
			endpoint.port = 0;
	} else if (*messenger->site.networks) {
		messenger_option(messenger, "public_network", "cluster_network", &what);
		code = find_in_networks(messenger->site.networks, what, &endpoint.addr, error);
	} else {
		return listen_everywhere(messenger, error);
	}
	return code ? code : listen_on(messenger, &endpoint, error);
}

int bind_source(struct rmsg_messenger *messenger, struct rmsg_error *error)
{
	const char *option;
	const char *address = messenger_option(messenger, "public_addr", "cluster_addr", &option);
	struct ip_endpoint endpoint;
	int code;

	if (!*address)
		return 0;
	code = read_address(&messenger->site.runtime->settings, address, option, &endpoint, error);
	if (code)
		return code;
	messenger->site.bound[0] = endpoint.addr;
	messenger->site.bound_count = 1;
	return 0;
}
