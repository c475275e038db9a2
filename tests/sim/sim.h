/*
 * A simulated world for the unchanged library: hosts, networks, TCP and RDMA devices, in one thread
 * on a virtual clock. Link rmsg_sim in place of librmsg. One world exists at a time, and it owns
 * everything made here. The same seed and the same calls give the same run.
 *
 *	sim_begin(seed);
 *	host = sim_host_create("a");
 *	nic = sim_nic_create(host, sim_network_create(), SIM_MLX5);
 *	process = sim_process_create(host, "osd.0");
 *	sim_enter(process);
 *	sim_process_loop(process, &attr);
 *	rmsg_context_create(&attr, &context, NULL);
 *	rmsg_context_start(context, NULL);
 *	sim_process_attach(process, context);
 *	... messengers, connections, sends ...
 *	sim_leave();
 *	sim_run_until(done, arg, 10 * SIM_S);
 *	sim_end();
 *
 * A broken rule (of verbs, descriptors or the loop, or a leak) ends the program by sim_fail().
 */
#ifndef TESTS_SIM_SIM_H
#define TESTS_SIM_SIM_H

#include <rmsg/context.h>

#include "common/util.h"

#define SIM_US UINT64_C(1000)
#define SIM_MS (1000 * SIM_US)
#define SIM_S (1000 * SIM_MS)

struct ibv_qp;
struct ibv_srq;
struct sim_host;
struct sim_network;
struct sim_nic;
struct sim_process;

/* The world and its clock. */

void sim_begin(uint64_t seed);
/* Stops every process, runs until they have gone, checks that they leaked nothing, frees all. */
void sim_end(void);

uint64_t sim_now(void);
/* Runs the next event. False if there is none. */
bool sim_step(void);
/* Steps until `done`, which may be NULL, or for `limit` ns. Returns whether it is done. */
bool sim_run_until(bool (*done)(void *arg), void *arg, uint64_t limit);
void sim_run_for(uint64_t ns);

/* From `low` to `high`, both included. */
uint64_t sim_between(uint64_t low, uint64_t high);
/* Never true for 0. */
bool sim_one_in(uint64_t n);

/* Zeroed memory that belongs to no process and never fails. Give it to free(). */
void *sim_alloc(size_t size) __attribute__((returns_nonnull));

_Noreturn void sim_fail(const char *format, ...) PRINTF(1, 2);
/* Tracing prints to stderr, with the virtual time. It lasts across worlds, and changes no run. */
void sim_set_tracing(bool on);
void sim_trace(const char *format, ...) PRINTF(1, 2);

struct sim_stats {
	uint64_t steps;
	uint64_t tcp_bytes;
	uint64_t rdma_frames;
	/* Frames that arrived in two steps, counted at the first. */
	uint64_t split_frames;
	uint64_t reads;
	/* Sends that found no receive posted. Fatal, unless sim_allow_rnr() was called. */
	uint64_t rnr;
	/* Receive buffers that a device took and never completed. */
	uint64_t lost_buffers;
	/* Calls that sim_process_fail() made fail, and bits that sim_corrupt() flipped. */
	uint64_t failed_calls;
	uint64_t corruptions;
};

/* Valid until the next sim_begin(). */
const struct sim_stats *sim_stats(void);
void sim_allow_rnr(void);

/* For ms_psk_file. It lasts across worlds. */
const char *sim_key_file(void);

/* Networks and hosts. */

/* An Ethernet segment or an InfiniBand subnet. The Nth holds 10.N.0.0/16, and LIDs from 1. */
struct sim_network *sim_network_create(void);
/* Joins two networks by a router. Call it before adding adapters, which take their prefix then. */
void sim_network_route(struct sim_network *a, struct sim_network *b);
/* The switches drop RDMA packets with more payload than this, whatever the ports say. */
void sim_network_set_mtu(struct sim_network *network, uint32_t bytes);

/* Its name resolves to its first adapter's address. 127.0.0.1 and ::1 work too. */
struct sim_host *sim_host_create(const char *name);

enum sim_model {
	SIM_NO_RDMA,
	/* RoCE v1 and v2. */
	SIM_MLX5,
	SIM_RXE_6_1,
	SIM_RXE_6_12,
	SIM_INFINIBAND,
	SIM_ROCE_V1,
	SIM_IWARP,
	/* RoCE v2 without shared receive queues. */
	SIM_NO_SRQ,
	/* RoCE v2 with short queues and no inline data. */
	SIM_SMALL,
	SIM_MODELS,
};

const char *sim_model_name(enum sim_model model);

/* An interface with the network's next IPv4 address, and an RDMA device of one port. */
struct sim_nic *sim_nic_create(struct sim_host *host, struct sim_network *network,
			       enum sim_model model);
/* The address that it was made with, and the name of its RDMA device. */
const char *sim_nic_address(const struct sim_nic *nic);
const char *sim_nic_device(const struct sim_nic *nic);
/* ADDRESS/BITS, and ADDRESS. The GID table follows. */
void sim_nic_add_address(struct sim_nic *nic, const char *subnet);
void sim_nic_remove_address(struct sim_nic *nic, const char *address);
/* An address on a VLAN interface of its own, NIC.ID, which goes when the address is removed. */
void sim_nic_add_vlan(struct sim_nic *nic, uint16_t id, const char *subnet);
/* How many times its RDMA device is open. */
unsigned int sim_nic_users(const struct sim_nic *nic);
/* The port's active MTU: 256 to 4096. */
void sim_nic_set_mtu(struct sim_nic *nic, uint32_t bytes);

/* The RoCE version that rdma_cm dials with: 1, or as at first 2 if the device has it. */
void sim_nic_set_default_roce(struct sim_nic *nic, unsigned int version);

/* How the last frame that left an adapter was addressed. */
struct sim_marking {
	uint8_t sl;
	uint8_t traffic_class;
	/* 1 or 2, or 0 on InfiniBand. */
	uint8_t roce_version;
	bool global;
	uint32_t mtu;
	uint64_t frames;
	/* Some frame's SL or traffic class differed from that of the one before it. */
	bool varied;
};

const struct sim_marking *sim_nic_marking(const struct sim_nic *nic);

/* Processes. Each runs one context, as the caller's loop. */

struct sim_process *sim_process_create(struct sim_host *host, const char *name);
/* Sets the loop in `attr`; and the log, to the trace, unless it has one. */
void sim_process_loop(struct sim_process *process, struct rmsg_context_attr *attr);
/* Runs a started context from now on. NULL takes it back, for a caller that destroys it itself. */
void sim_process_attach(struct sim_process *process, struct rmsg_context *context);
/* Stops the context, and destroys it once it has stopped. */
void sim_process_stop(struct sim_process *process);
/* Whether it has a context. */
bool sim_process_running(const struct sim_process *process);

/*
 * Library calls go between sim_enter() and sim_leave(), which nest. Callbacks are inside already.
 * What malloc() gives there is the process's: it can be made to fail, and must not leak.
 */
void sim_enter(struct sim_process *process);
/* Likewise, as a thread other than the loop's. */
void sim_enter_thread(struct sim_process *process);
void sim_leave(void);

/* NUMA. Each host has the nodes 0 and 1. */

struct sim_placement {
	/* Whether the process's loop may run on only one node, and which. A test may set these. */
	bool confined;
	int node;
	/* Ever asked for from each node. */
	uint64_t bytes[2];
};

void sim_nic_set_node(struct sim_nic *nic, int node);
struct sim_placement *sim_process_placement(struct sim_process *process);

/* Faults. */

/*
 * The process vanishes from the network at once and frees its ports. Its sockets are closed, or if
 * `silently` just forgotten, as after a power cut. It is then stopped in isolation so that its
 * memory can be checked: its callbacks still run.
 */
void sim_process_kill(struct sim_process *process, bool silently);
/* Its loop does not run for that long. */
void sim_process_stall(struct sim_process *process, uint64_t ns);

enum sim_call {
	SIM_CALL_ALLOC = 1,
	/* All but those that destroy or acknowledge. */
	SIM_CALL_VERBS = 2,
	/* Sockets, netlink and the loop's `watch`. */
	SIM_CALL_SYSTEM = 4,
	SIM_CALL_ANY = 7,
};

/* Fails one in `n` of the calls in the mask, at random. 0 ends it. */
void sim_process_fail(struct sim_process *process, unsigned int calls, uint32_t n);
/* Fails only the nth such call from now, counting from 1. */
void sim_process_fail_nth(struct sim_process *process, unsigned int calls, uint32_t n);
/* Blocking jobs take up to this long, as when they wait for a neighbour. 0 ends it. */
void sim_process_slow_jobs(struct sim_process *process, uint64_t ns);
void sim_process_set_memlock(struct sim_process *process, uint64_t bytes);

enum sim_traffic {
	SIM_TCP = 1,
	SIM_RDMA = 2,
	SIM_ALL = 3,
};

/* Each of these four acts one way. Drops the traffic in the mask; 0 ends it. */
void sim_block(struct sim_host *from, struct sim_host *to, unsigned int traffic);
void sim_delay(struct sim_host *from, struct sim_host *to, uint64_t ns);
/* Flips one bit in the next delivery of such traffic; 0 withdraws that. */
void sim_corrupt(struct sim_host *from, struct sim_host *to, unsigned int traffic);
/* Fails the sockets and QPs of `from` that lead to `to`. The far ends learn when they next send. */
void sim_cut(struct sim_host *from, struct sim_host *to, unsigned int traffic);

void sim_nic_set_up(struct sim_nic *nic, bool up);
/* The same addresses at other GID indexes; on InfiniBand, another LID. */
void sim_nic_renumber(struct sim_nic *nic);
/* On RoCE: takes its addresses' GIDs from the table, or puts them back. Netlink says nothing. */
void sim_nic_set_gids(struct sim_nic *nic, bool present);
/* On InfiniBand: the LID that the port reports, or with 0 its true one again. */
void sim_nic_report_lid(struct sim_nic *nic, uint16_t lid);
/* Removes the RDMA device, or brings it back. The interface stays. */
void sim_nic_set_present(struct sim_nic *nic, bool present);
/* A software device comes back only once its old contexts are closed. */
bool sim_nic_is_returning(struct sim_nic *nic);
/* A software device returns only once every process has closed it. */
bool sim_nic_is_present(const struct sim_nic *nic);
/* On InfiniBand: the P_Key at index 0 or 1. They start as 0xffff and 0. */
void sim_nic_set_pkey(struct sim_nic *nic, unsigned int index, uint16_t pkey);

/* Whether a memory window opens exactly these bytes to a peer. */
bool sim_is_exposed(const void *bytes, size_t len);

/* The device's own account of a receive queue, for checks against the library's. */
struct sim_census {
	/* Waiting for a frame. */
	uint32_t posted;
	/* Taken by a frame that is partly here. */
	uint32_t filling;
	/* In a completion that has not been polled. */
	uint32_t completed;
	/* Taken, and never to be completed. */
	uint32_t lost;
};

const struct sim_census *sim_srq_census(const struct ibv_srq *srq);
/* Of a QP's private receive queue. */
const struct sim_census *sim_qp_census(const struct ibv_qp *qp);

/* Since the QP was made: sends posted, frames that began to arrive, and receive buffers lost. */
struct sim_counts {
	uint64_t sent;
	uint64_t arrived;
	uint32_t lost;
};

const struct sim_counts *sim_qp_counts(const struct ibv_qp *qp);

#endif
