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
 *	context = sim_process_start(process, test_conf("osd.0", RDMA_ONLY NO_AUTH), NULL, NULL);
 *	... messengers, connections, sends ...
 *	sim_leave();
 *	sim_run_until(done, arg, 10 * SIM_S);
 *	sim_end();
 *
 * A broken rule (of verbs, descriptors or the loop, or a leak) ends the program by fatal().
 */
#pragma once

#include "tests/support/setup.h"

#define SIM_US UINT64_C(1000)
#define SIM_MS (1000 * SIM_US)
#define SIM_S (1000 * SIM_MS)

struct ibv_qp;
struct ibv_srq;
struct sim_host;
struct sim_network;
struct sim_nic;
struct sim_process;

/* The world and its virtual clock. */

void sim_begin(uint64_t seed);
/* Stops every process, runs until all have stopped, checks for leaks, and frees the world. */
void sim_end(void);

uint64_t sim_now(void);
/* Runs the next event. Returns false if there is none. */
bool sim_step(void);
/*
 * Runs events until `done`, which may be NULL, returns true or `limit` ns have passed. Returns the
 * result of `done`.
 */
bool sim_run_until(bool (*done)(void *arg), void *arg, uint64_t limit);
void sim_run_for(uint64_t ns);

/* Returns a random number from `low` to `high`, both included. */
uint64_t sim_between(uint64_t low, uint64_t high);
/* Returns true once in `n` calls on average, and never if `n` is 0. */
bool sim_one_in(uint64_t n);

/* Allocates zeroed memory that belongs to no process. It never fails. Release it with free(). */
void *sim_alloc(size_t size) __attribute__((returns_nonnull));

/*
 * The trace goes to stderr with the virtual time. The setting outlasts sim_end(), and does not
 * affect the run.
 */
void sim_set_tracing(bool on);
void sim_trace(const char *format, ...) PRINTF(1, 2);

/* Faults of a whole frame, which a reliable transport is not supposed to have. */
enum sim_frame_fault {
	SIM_NO_FRAME_FAULT,
	SIM_DROP_FRAME,
	/* The frame arrives twice, possibly in place of the next frame. */
	SIM_REPEAT_FRAME,
	SIM_SWAP_FRAMES,
	/* After the send header, the receive buffer keeps its previous contents. */
	SIM_STALE_FRAME,
	/* The receive buffer holds the frame that had the same sequence number on another link. */
	SIM_FOREIGN_FRAME,
	/* A random range of a send or a READ keeps the previous contents of the buffer. */
	SIM_STALE_BYTES,
	/* A READ to or from Soft-RoCE succeeds without its last bytes. */
	SIM_SHORT_READ,
	SIM_FRAME_FAULTS,
};

const char *sim_frame_fault_name(enum sim_frame_fault fault);

struct sim_stats {
	uint64_t steps;
	uint64_t tcp_bytes;
	uint64_t rdma_frames;
	/* Frames that arrived in two steps, counted at the first. */
	uint64_t split_frames;
	/* The most sends that one QP has had posted and not yet completed. */
	uint64_t most_in_flight;
	uint64_t reads;
	uint64_t signalled_reads;
	/* Sends that have more than one SGE. */
	uint64_t gathers;
	uint64_t device_opens;
	/* Control verbs that a worker had to wait for, to take memory away from the device. */
	uint64_t worker_stalls;
	/* Receive buffers that a device took and never completed. */
	uint64_t lost_buffers;
	/* Calls that sim_process_fail() made fail, and flipped bits and frame faults. */
	uint64_t failed_calls;
	uint64_t corruptions;
	uint64_t frame_faults[SIM_FRAME_FAULTS];
};

/* The result is valid until the next sim_begin(). */
const struct sim_stats *sim_stats(void);
/* Without this call, a send that finds no receive posted fails the run. */
void sim_allow_rnr(void);

/* Returns the path of a key file for ms_psk_file. The file outlasts sim_end(). */
const char *sim_key_file(void);

/* Networks and hosts. */

/*
 * Creates an Ethernet segment or an InfiniBand subnet. Network N has 10.N.0.0/16, and numbers its
 * LIDs from 1.
 */
struct sim_network *sim_network_create(void);
/*
 * Joins two networks with a router. Call it before adding adapters, because an adapter takes its
 * subnet prefix when it is created.
 */
void sim_network_route(struct sim_network *a, struct sim_network *b);
/* The switches drop RDMA packets with more payload than this, whatever the ports say. */
void sim_network_set_mtu(struct sim_network *network, uint32_t bytes);

/* The host's name resolves to the address of its first adapter. 127.0.0.1 and ::1 work too. */
struct sim_host *sim_host_create(const char *name);

/* Announces a change of a route that leads to no simulated host. */
void sim_host_change_route(struct sim_host *host);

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
	/* Software iWARP. */
	SIM_SIW,
	/* Intel E810, in each of its two modes. */
	SIM_IRDMA_ROCE,
	SIM_IRDMA_IWARP,
	/* Broadcom, RoCE v1 and v2. */
	SIM_BNXT_RE,
	/* Chelsio, iWARP. */
	SIM_CXGB4,
	SIM_MODELS,
};

const char *sim_model_name(enum sim_model model);

/* Adds an interface with the network's next IPv4 address, and an RDMA device with one port. */
struct sim_nic *sim_nic_create(struct sim_host *host, struct sim_network *network,
			       enum sim_model model);
/* These return the adapter's first address and the name of its RDMA device. */
const char *sim_nic_address(const struct sim_nic *nic);
const char *sim_nic_device(const struct sim_nic *nic);
/* `subnet` is ADDRESS/BITS. Both calls also update the GID table. */
void sim_nic_add_address(struct sim_nic *nic, const char *subnet);
void sim_nic_remove_address(struct sim_nic *nic, const char *address);
/* Adds an address on a new VLAN interface, NIC.ID. Removing the address removes the interface. */
void sim_nic_add_vlan(struct sim_nic *nic, uint16_t id, const char *subnet);
/*
 * On RoCE, adds the GIDs of an address in another network namespace, whose interface there has the
 * index that the adapter has here. No packet from such a GID is answered.
 */
void sim_nic_add_foreign_gid(struct sim_nic *nic, const char *address);
/* Returns how many verbs contexts are open on the adapter's RDMA device. */
unsigned int sim_nic_users(const struct sim_nic *nic);
/* Returns how many of the device's QPs are in the RTS state. */
unsigned int sim_nic_connected_qps(const struct sim_nic *nic);
/* Sets the port's active MTU, from 256 to 4096. */
void sim_nic_set_mtu(struct sim_nic *nic, uint32_t bytes);

/* The device goes on reporting SRQs, but ibv_create_srq() fails, as with an old provider. */
void sim_nic_refuse_srqs(struct sim_nic *nic);

/* Each timeout takes one to four times as long as the QP asked, as the specification allows. */
void sim_nic_time_out_late(struct sim_nic *nic);
/* The firmware waits at least this long before it retransmits, whatever a QP's timeout is. */
void sim_nic_set_timeout_floor(struct sim_nic *nic, uint64_t ns);

/* Sets the RoCE version that rdma_cm dials with. The default is 2 if the device supports it. */
void sim_nic_set_default_roce(struct sim_nic *nic, unsigned int version);

/* How the last frame that left an adapter was addressed. */
struct sim_marking {
	/* On Ethernet this stands for the VLAN priority, which some models do not take from the SL.
	 */
	uint8_t sl;
	uint8_t traffic_class;
	/* 1 or 2, or 0 on InfiniBand. */
	uint8_t roce_version;
	bool global;
	uint32_t mtu;
	/* The attributes of the frame's QP. */
	uint8_t timeout;
	uint8_t retry_count;
	uint64_t frames;
	/* Some frame's SL or traffic class differed from that of the one before it. */
	bool varied;
};

const struct sim_marking *sim_nic_marking(const struct sim_nic *nic);

/* Processes. Each runs one context in embedded mode, with the simulator as its event loop. */

struct sim_process *sim_process_create(struct sim_host *host, const char *name);
/*
 * Starts a context in the process, which the caller has entered, and destroys `conf`. A NULL `log`
 * sends the log to the trace. The next two calls are for tests that make the context themselves.
 */
struct rmsg_context *sim_process_start(struct sim_process *process, struct rmsg_conf *conf,
				       rmsg_log_fn log, void *log_arg);
/* Sets the loop in `attr`. If `attr` has no log callback, the log goes to the trace. */
void sim_process_loop(struct sim_process *process, struct rmsg_context_attr *attr);
/*
 * Runs a started context from now on. NULL detaches the context, so that the caller can destroy it.
 */
void sim_process_attach(struct sim_process *process, struct rmsg_context *context);
/* Stops the context, and destroys it once it has stopped. */
void sim_process_stop(struct sim_process *process);
/* Returns whether the process still has a context. */
bool sim_process_running(const struct sim_process *process);

/*
 * Library calls go between sim_enter() and sim_leave(), which nest. A callback is already inside
 * its process. Memory that is allocated there belongs to the process: the allocation can be made to
 * fail, and a leak fails the run.
 */
void sim_enter(struct sim_process *process);
/* Like sim_enter(), but the library sees the calls as coming from another thread than its loop. */
void sim_enter_thread(struct sim_process *process);
void sim_leave(void);

/* Returns the number of bytes that the process has allocated and not freed. */
size_t sim_process_allocated(struct sim_process *process);

/* NUMA. Each host has the nodes 0 and 1. */

struct sim_placement {
	/*
	 * Whether the loop's CPU affinity is limited to one node, and to which. A test may set
	 * these.
	 */
	bool confined;
	int node;
	/* The total number of bytes that the process has requested from each node. */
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
/* Keeps the process's loop from running for that long. */
void sim_process_stall(struct sim_process *process, uint64_t ns);
/* While this is set, another thread takes the process's core whenever the process yields. */
void sim_process_share_core(struct sim_process *process, bool shared);

/* Sockets get buffers of random sizes up to 256 KiB, unless this is called first. */
void sim_set_socket_buffer(size_t size);

enum sim_call {
	SIM_CALL_ALLOC = 1,
	/* Every verb except those that destroy an object or acknowledge an event. */
	SIM_CALL_VERBS = 2,
	/* Sockets, netlink and the loop's `watch`. */
	SIM_CALL_SYSTEM = 4,
	/* Starting a detached thread, which also counts as SIM_CALL_SYSTEM. */
	SIM_CALL_THREAD = 8,
	SIM_CALL_ANY = SIM_CALL_ALLOC | SIM_CALL_VERBS | SIM_CALL_SYSTEM,
};

/* Fails one in `n` of the calls in the mask, at random. An `n` of 0 turns this off. */
void sim_process_fail(struct sim_process *process, unsigned int calls, uint32_t n);
/* Fails only the nth such call from now, counting from 1. */
void sim_process_fail_nth(struct sim_process *process, unsigned int calls, uint32_t n);
/*
 * Makes blocking jobs take up to `ns`, as when they wait for neighbour resolution. 0 turns this
 * off.
 */
void sim_process_slow_jobs(struct sim_process *process, uint64_t ns);
/* The kernel is older than 5.12, and libibverbs is not in its fork-safe mode. */
void sim_process_set_fork_unsafe(struct sim_process *process);
/* Returns the bytes that count against the limit: memory regions, and the rings of queues. */
uint64_t sim_process_pinned(const struct sim_process *process);
void sim_process_set_memlock(struct sim_process *process, uint64_t bytes);
/* Acts as RDMAV_FORK_SAFE does on a kernel before 5.12. Call it before a device is opened. */
void sim_process_set_fork_safe(struct sim_process *process);
/* Returns by how many bytes the process's memory has grown, at its peak, since the last call. */
uint64_t sim_process_take_peak_growth(struct sim_process *process);

enum sim_traffic {
	SIM_TCP = 1,
	SIM_RDMA = 2,
	SIM_ALL = 3,
};

/*
 * The next six calls act in one direction only. sim_block() drops the traffic in the mask, and a
 * mask of 0 unblocks the path.
 */
void sim_block(struct sim_host *from, struct sim_host *to, unsigned int traffic);
/* A firewall refuses new TCP connections, as a REJECT rule does. */
void sim_reject_tcp(struct sim_host *from, struct sim_host *to, bool rejecting);
void sim_delay(struct sim_host *from, struct sim_host *to, uint64_t ns);
/* Flips one bit in the next delivery of such traffic. A mask of 0 cancels that. */
void sim_corrupt(struct sim_host *from, struct sim_host *to, unsigned int traffic);
/* Applies the fault to one of the next suitable frames. SIM_NO_FRAME_FAULT cancels it. */
void sim_frame_fault(struct sim_host *from, struct sim_host *to, enum sim_frame_fault fault);
/*
 * Fails the sockets and QPs of `from` that lead to `to`. The far ends find out when they next send.
 */
void sim_cut(struct sim_host *from, struct sim_host *to, unsigned int traffic);

void sim_nic_set_up(struct sim_nic *nic, bool up);
/* Moves the addresses to other GID indexes. On InfiniBand, it assigns another LID. */
void sim_nic_renumber(struct sim_nic *nic);
/*
 * On RoCE, removes the GIDs of the adapter's addresses or restores them, without a netlink event.
 */
void sim_nic_set_gids(struct sim_nic *nic, bool present);
/* On InfiniBand, makes the port report a false LID. 0 restores the true LID. */
void sim_nic_report_lid(struct sim_nic *nic, uint16_t lid);
/* Removes the RDMA device, or brings it back. The interface stays. */
void sim_nic_set_present(struct sim_nic *nic, bool present);
/* Returns whether a software device is waiting for its old contexts to close before it returns. */
bool sim_nic_is_returning(struct sim_nic *nic);
/*
 * Returns whether the device exists. A software device returns only after every process has closed
 * it.
 */
bool sim_nic_is_present(const struct sim_nic *nic);
/* On InfiniBand, sets the P_Key at index 0 or 1. The initial values are 0xffff and 0. */
void sim_nic_set_pkey(struct sim_nic *nic, unsigned int index, uint16_t pkey);

/* Returns whether a bound memory window gives a peer access to exactly these bytes. */
bool sim_window_covers(const void *bytes, size_t len);
/* The same for any of these bytes. */
bool sim_window_overlaps(const void *bytes, size_t len);

/* The device's counts of the buffers in a receive queue, to compare with the library's counts. */
struct sim_buffer_counts {
	/* Buffers that wait for a frame. */
	uint32_t posted;
	/* Buffers taken by a frame that has partly arrived. */
	uint32_t filling;
	/* Buffers whose completion has not been polled. */
	uint32_t completed;
	/* Buffers that the device took and will never complete. */
	uint32_t lost;
};

const struct sim_buffer_counts *sim_srq_buffers(const struct ibv_srq *srq);
/* The same for a QP's private receive queue. */
const struct sim_buffer_counts *sim_qp_buffers(const struct ibv_qp *qp);

/* Since the QP was made: sends posted, frames that began to arrive, and receive buffers lost. */
struct sim_counts {
	uint64_t sent;
	uint64_t arrived;
	uint32_t lost;
};

const struct sim_counts *sim_qp_counts(const struct ibv_qp *qp);
