/* What decides an interface's priorities, from netlink, and its counters, from ethtool. */
#include "doctor/network.h"

#include <inttypes.h>
#include <libmnl/libmnl.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include <linux/dcbnl.h>
#include <linux/ethtool.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>

#include "doctor/facts.h"

#define REQUEST_MAX 128
#define REPLY_MAX 32768
#define LIST_MAX 2048
#define COUNTERS_MAX 1000000

/* A stretch of attributes. */
struct span {
	const char *at;
	const char *end;
};

static struct span span_of(const struct nlmsghdr *message, size_t header)
{
	return (struct span){ mnl_nlmsg_get_payload_offset(message, header),
			      mnl_nlmsg_get_payload_tail(message) };
}

/* Moves past the next attribute of that type and of at least that size, and gives its payload. */
static struct span next(struct span *span, uint16_t type, size_t least)
{
	while (span->at && mnl_attr_ok((const void *)span->at, (int)(span->end - span->at))) {
		const struct nlattr *attr = (const void *)span->at;
		const char *payload = mnl_attr_get_payload(attr);

		span->at = (const char *)mnl_attr_next(attr);
		if (mnl_attr_get_type(attr) == type && mnl_attr_get_payload_len(attr) >= least)
			return (struct span){ payload, payload + mnl_attr_get_payload_len(attr) };
	}
	return (struct span){ 0 };
}

static struct span find(struct span span, uint16_t type, size_t least)
{
	return next(&span, type, least);
}

static const char *find_text(struct span span, uint16_t type)
{
	span = find(span, type, 1);
	return span.at && !span.end[-1] ? span.at : "";
}

static void add_pair(char list[LIST_MAX], unsigned int from, unsigned int to)
{
	size_t len = strlen(list);

	snprintf(list + len, LIST_MAX - len, "%s%u:%u", len ? " " : "", from, to);
}

int network_take_link(const struct nlmsghdr *message, void *facts)
{
	struct span link = span_of(message, sizeof(struct ifinfomsg));
	struct span info = find(link, IFLA_LINKINFO, 0);
	struct span map = find(find(info, IFLA_INFO_DATA, 0), IFLA_VLAN_EGRESS_QOS, 0);
	const struct ifla_vlan_qos_mapping *pair;
	char list[LIST_MAX] = "";

	if (strcmp(find_text(info, IFLA_INFO_KIND), "vlan") != 0)
		return MNL_CB_OK;
	while ((pair = (const void *)next(&map, IFLA_VLAN_QOS_MAPPING, sizeof(*pair)).at))
		add_pair(list, pair->from, pair->to);
	fact_set(facts, list, "rmsg/net/%s/egress_map", find_text(link, IFLA_IFNAME));
	return MNL_CB_OK;
}

int network_take_qdisc(const struct nlmsghdr *message, void *facts)
{
	const struct tcmsg *header = mnl_nlmsg_get_payload(message);
	struct span qdisc = span_of(message, sizeof(*header));
	const char *kind = find_text(qdisc, TCA_KIND);
	const struct tc_mqprio_qopt *options = NULL;
	char list[LIST_MAX] = "", name[IF_NAMESIZE];

	if (!strcmp(kind, "mqprio"))
		options = (const void *)find(qdisc, TCA_OPTIONS, sizeof(*options)).at;
	else if (!strcmp(kind, "taprio"))
		options = (const void *)find(find(qdisc, TCA_OPTIONS, 0), TCA_TAPRIO_ATTR_PRIOMAP,
					     sizeof(*options))
				  .at;
	if (!options || !options->num_tc ||
	    !if_indextoname((unsigned int)header->tcm_ifindex, name))
		return MNL_CB_OK;
	for (unsigned int priority = 0; priority <= TC_QOPT_BITMASK; priority++)
		add_pair(list, priority, options->prio_tc_map[priority]);
	fact_set(facts, list, "rmsg/net/%s/tc_map", name);
	return MNL_CB_OK;
}

int network_take_dcb(const struct nlmsghdr *message, void *facts)
{
	struct span reply = span_of(message, sizeof(struct dcbmsg));
	struct span ieee = find(reply, DCB_ATTR_IEEE, 0);
	struct span table = find(ieee, DCB_ATTR_IEEE_APP_TABLE, 0);
	const char *pfc = find(ieee, DCB_ATTR_IEEE_PFC, sizeof(struct ieee_pfc)).at;
	const char *name = find_text(reply, DCB_ATTR_IFNAME);
	const struct dcb_app *app;
	char list[LIST_MAX] = "";

	if (!ieee.at)
		return MNL_CB_STOP;
	/* A driver trusts DSCP for as long as this table has an entry for one. */
	while ((app = (const void *)next(&table, DCB_ATTR_IEEE_APP, sizeof(*app)).at))
		if (app->selector == IEEE_8021QAZ_APP_SEL_DSCP)
			add_pair(list, app->protocol, app->priority);
	fact_set(facts, list, "rmsg/net/%s/dscp_map", name);
	if (!pfc)
		return MNL_CB_STOP;
	strcpy(list, "none");
	/* Netlink does not align the struct for its 64-bit members. */
	for (unsigned int priority = 0, len = 0; priority < IEEE_8021QAZ_MAX_TCS; priority++)
		if ((uint8_t)pfc[offsetof(struct ieee_pfc, pfc_en)] & 1U << priority)
			len += (unsigned int)sprintf(list + len, "%s%u", len ? "," : "", priority);
	fact_set(facts, list, "rmsg/net/%s/pfc", name);
	return MNL_CB_STOP;
}

/* A failure leaves the facts unknown, which is all that there is to do about it. */
static void ask(struct nlmsghdr *request, mnl_cb_t take, struct facts *facts)
{
	struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	_Alignas(struct nlmsghdr) char reply[REPLY_MAX];
	ssize_t len;

	if (!socket)
		return;
	request->nlmsg_flags |= NLM_F_REQUEST;
	len = mnl_socket_sendto(socket, request, request->nlmsg_len);
	while (len > 0 && (len = mnl_socket_recvfrom(socket, reply, sizeof(reply))) > 0)
		len = mnl_cb_run(reply, (size_t)len, 0, 0, take, facts);
	mnl_socket_close(socket);
}

static void dump(uint16_t type, size_t header, mnl_cb_t take, struct facts *facts)
{
	_Alignas(struct nlmsghdr) char bytes[REQUEST_MAX] = { 0 };
	struct nlmsghdr *request = mnl_nlmsg_put_header(bytes);

	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_DUMP;
	mnl_nlmsg_put_extra_header(request, header);
	ask(request, take, facts);
}

static void ask_dcb(struct facts *facts, const char *name)
{
	_Alignas(struct nlmsghdr) char bytes[REQUEST_MAX] = { 0 };
	struct nlmsghdr *request = mnl_nlmsg_put_header(bytes);
	struct dcbmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

	request->nlmsg_type = RTM_GETDCB;
	header->cmd = DCB_CMD_IEEE_GET;
	mnl_attr_put_strz(request, DCB_ATTR_IFNAME, name);
	ask(request, network_take_dcb, facts);
}

static bool ethtool(int fd, const char *name, void *command)
{
	struct ifreq request = { .ifr_data = command };

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	return !ioctl(fd, SIOCETHTOOL, &request);
}

static void keep_counters(struct facts *facts, const char *interface,
			  const struct ethtool_gstrings *names, const struct ethtool_stats *values)
{
	char *text = NULL, name[ETH_GSTRING_LEN + 1] = "";
	size_t len = 0;
	FILE *out = open_memstream(&text, &len);

	if (!out)
		return;
	for (size_t i = 0; i < MIN(names->len, values->n_stats); i++) {
		memcpy(name, names->data + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN);
		if (strstr(name, "pri") || strstr(name, "pause") || strstr(name, "pfc") ||
		    strstr(name, "xoff"))
			fprintf(out, "%s %" PRIu64 "\n", name, (uint64_t)values->data[i]);
	}
	if (!fclose(out) && len)
		fact_set(facts, text, "rmsg/net/%s/counters", interface);
	free(text);
}

static void ask_ethtool(struct facts *facts, int fd, const char *name)
{
	struct ethtool_drvinfo driver = { .cmd = ETHTOOL_GDRVINFO };
	struct ethtool_gstrings *names;
	struct ethtool_stats *values;
	size_t room;

	if (!ethtool(fd, name, &driver) || !driver.n_stats || driver.n_stats > COUNTERS_MAX)
		return;
	/* The kernel writes as many as there are by then, whatever room we say that we have. */
	room = 4 * (size_t)driver.n_stats + 4096;
	names = calloc(1, sizeof(*names) + room * ETH_GSTRING_LEN);
	values = calloc(1, sizeof(*values) + room * sizeof(*values->data));
	if (names && values) {
		names->cmd = ETHTOOL_GSTRINGS;
		names->string_set = ETH_SS_STATS;
		values->cmd = ETHTOOL_GSTATS;
		if (ethtool(fd, name, names) && ethtool(fd, name, values))
			keep_counters(facts, name, names, values);
	}
	free(names);
	free(values);
}

void network_gather(struct facts *facts)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	json_t *interface;
	size_t i;

	dump(RTM_GETLINK, sizeof(struct ifinfomsg), network_take_link, facts);
	dump(RTM_GETQDISC, sizeof(struct tcmsg), network_take_qdisc, facts);
	json_array_foreach(facts->interfaces, i, interface) {
		if (strcmp(member(interface, "kind"), "physical") != 0)
			continue;
		ask_dcb(facts, member(interface, "name"));
		ask_ethtool(facts, fd, member(interface, "name"));
	}
	if (fd >= 0)
		close(fd);
}
