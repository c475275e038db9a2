/* Turning the kernel's netlink replies into facts. Each is an mnl_cb_t, given the struct facts. */
#ifndef TOOLS_DOCTOR_NETWORK_H
#define TOOLS_DOCTOR_NETWORK_H

struct nlmsghdr;

/* RTM_GETLINK: a VLAN's egress_map. */
int network_take_link(const struct nlmsghdr *message, void *facts);
/* RTM_GETQDISC: the tc_map that mqprio or taprio set. */
int network_take_qdisc(const struct nlmsghdr *message, void *facts);
/* DCB_CMD_IEEE_GET: pfc and dscp_map. */
int network_take_dcb(const struct nlmsghdr *message, void *facts);

#endif
