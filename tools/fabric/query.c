/* Asking a node about itself, through libibmad. */
#include <errno.h>
#include <fcntl.h>
#include <infiniband/mad.h>
#include <string.h>
#include <unistd.h>

#include "fabric/fabric.h"

#define TIMEOUT_MS 500

/* libibmad warns on stderr of each silence, which here is an answer. Returns what to restore. */
static int hush(void)
{
	int saved = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);

	if (saved >= 0 && sink >= 0)
		dup2(sink, STDERR_FILENO);
	if (sink >= 0)
		close(sink);
	return saved;
}

static void restore(int saved)
{
	if (saved < 0)
		return;
	dup2(saved, STDERR_FILENO);
	close(saved);
}

static int ask(const struct ibmad_port *source, unsigned int lid, bool ask_manager,
	       struct fabric_node *node)
{
	static const char *const types[] = { "node", "adapter", "switch", "router" };
	ib_portid_t target = { .lid = (int)lid };
	uint8_t data[IB_SMP_DATA_SIZE] = { 0 };
	uint32_t type;

	if (!smp_query_via(data, &target, IB_ATTR_NODE_INFO, 0, TIMEOUT_MS, source))
		return -ETIMEDOUT;
	type = mad_get_field(data, 0, IB_NODE_TYPE_F);
	*node = (struct fabric_node){
		.type = types[type <= IB_NODE_ROUTER ? type : 0],
		.guid = mad_get_field64(data, 0, IB_NODE_GUID_F),
		.ports = mad_get_field(data, 0, IB_NODE_NPORTS_F),
	};
	if (smp_query_via(data, &target, IB_ATTR_NODE_DESC, 0, TIMEOUT_MS, source))
		for (size_t i = 0; i < sizeof(data) && data[i]; i++)
			node->description[i] =
				(char)(data[i] >= ' ' && data[i] <= '~' ? data[i] : '?');
	/* The request carries these bytes, and a manager logs any key in them as a wrong one. */
	memset(data, 0, sizeof(data));
	node->manages =
		ask_manager && smp_query_via(data, &target, IB_ATTR_SMINFO, 0, TIMEOUT_MS, source);
	return 0;
}

int fabric_query(struct fabric_port *port, unsigned int lid, bool ask_manager,
		 struct fabric_node *node)
{
	int classes[] = { IB_SMI_CLASS, IB_SMI_DIRECT_CLASS };
	struct ibmad_port *source;
	int saved, err = -EACCES;

	if (!strcmp(port->state, "down") || !port->lid || port->lid > LID_UNICAST_MAX)
		return -ENETDOWN;
	saved = hush();
	source = mad_rpc_open_port(port->device, port->number, classes, 2);
	if (source) {
		err = ask(source, lid, ask_manager, node);
		mad_rpc_close_port(source);
	}
	restore(saved);
	return err;
}
