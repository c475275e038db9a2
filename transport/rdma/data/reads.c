#include "transport/rdma/data/reads.h"

#include "transport/rdma/data/rendezvous.h"
#include "transport/rdma/data/send.h"
#include "transport/rdma/device/registration.h"

/* READs are few and short enough that an urgent message never waits long behind them. */
#define READ_LEN_MAX (1U << 20)

/*
 * Returns the most urgent message that has data left to request. Returns NULL if there is none, or
 * while its destination is being registered.
 */
static struct link_read *reads_next(const struct rc_reads *reads)
{
	struct link_read *best = NULL;
	struct link_read *read;
	const struct rc_mr *mr;

	cds_list_for_each_entry(read, &reads->waiting, entry)
		if (read->issued < read->len && !read->abandoned &&
		    (!best || read->lane > best->lane))
			best = read;
	mr = best ? best->registration : NULL;
	return mr && mr->state == RC_MR_PENDING ? NULL : best;
}

static struct ibv_mr *reads_find_mr(const struct rc_qp *qp, const struct link_read *read)
{
	const struct rc_mr *mr = read->registration;

	if (mr && mr->state == RC_MR_READY)
		return mr->ranges->verbs;
	return region_handle(read->region, qp->device);
}

static uint32_t reads_len_max(const struct rc_qp *qp)
{
	uint32_t packets = qp->device->driver->read_packets_max;

	return packets ? packets * qp->path.mtu : READ_LEN_MAX;
}

/* READs that a driver's limit has shortened share a completion, up to READ_LEN_MAX bytes. */
static bool reads_need_signal(const struct link_read *read, uint32_t len)
{
	return read->extent_offset + len == read->extents[read->extent].len ||
	       read->extent_offset % READ_LEN_MAX + len >= READ_LEN_MAX;
}

/* If a message's destination is not registered, its data is read into send buffers and copied. */
static bool reads_issue_one(struct rc_qp *qp, struct link_read *read)
{
	const struct wire_extent *extent = &read->extents[read->extent];
	struct ibv_mr *mr = reads_find_mr(qp, read);
	struct rc_buffer *bounce = mr ? NULL : rc_send_take_buffer(qp);
	uint32_t len = MIN(extent->len - read->extent_offset,
			   mr ? reads_len_max(qp) : qp->own.buffer_size);
	struct rc_reads *reads = &qp->reads;
	struct ibv_send_wr *request;

	if (!mr && !bounce)
		return false;
	request = rc_send_add_request(qp, IBV_WR_RDMA_READ, bounce);
	request->send_flags = bounce || reads_need_signal(read, len) ? IBV_SEND_SIGNALED : 0;
	request->num_sge = 1;
	request->wr.rdma.remote_addr = extent->address + read->extent_offset;
	request->wr.rdma.rkey = extent->key;
	if (mr) {
		*request->sg_list =
			(struct ibv_sge){ (uintptr_t)read->to + read->issued, len, mr->lkey };
		count_up(&qp->loop->counters, rdma_bytes_read, len);
	} else {
		*request->sg_list = (struct ibv_sge){ (uintptr_t)bounce->bytes, len, bounce->lkey };
		count_up(&qp->loop->counters, rdma_bytes_bounced, len);
	}
	reads->requests[(reads->first + reads->count++) % RC_READS_MAX] =
		(struct rc_read_request){ read, bounce, len, .number = qp->send.posted };
	read->issued += len;
	read->extent_offset += len;
	if (read->extent_offset == extent->len) {
		read->extent++;
		read->extent_offset = 0;
	}
	return true;
}

static void reads_finish(struct link_read *read, bool complete)
{
	cds_list_del(&read->entry);
	rc_mr_destroy(read->registration);
	read->done(read, complete);
}

static void reads_issue(struct task *task)
{
	struct rc_qp *qp = container_of(task, struct rc_qp, reads.issue);
	struct link_read *read;
	struct link_read *next;

	if (!rc_qp_is_live(qp))
		return;
	cds_list_for_each_entry_safe(read, next, &qp->reads.waiting, entry)
		if (read->abandoned && read->arrived == read->issued)
			reads_finish(read, false);
	while (qp->reads.count < RC_READS_MAX && rc_send_room(qp) > 1 &&
	       (read = reads_next(&qp->reads)) && reads_issue_one(qp, read))
		;
	rc_send_flush(qp->link);
}

void rc_reads_init(struct rc_qp *qp)
{
	CDS_INIT_LIST_HEAD(&qp->reads.waiting);
	qp->reads.issue.run = reads_issue;
}

/* The only way to cancel a READ that has been posted is to fail its QP. */
static void reads_stop(const struct link_read *read)
{
	if (read->arrived != read->issued)
		rc_qp_abort(read->reader, "stop a READ into the buffer of a request");
}

void rc_reads_add(struct rmsg_link *link, struct link_read *read)
{
	struct rc_qp *qp = link->state;

	read->stop = reads_stop;
	read->reader = qp;
	read->issued = read->arrived = read->extent = read->extent_offset = 0;
	read->registration = NULL;
	if (!region_handle(read->region, qp->device)) {
		const struct wire_extent to = { .address = (uintptr_t)read->to, .len = read->len };

		read->registration = rc_rendezvous_register(qp, read->region, &to, 1, false);
	}
	cds_list_add_tail(&read->entry, &qp->reads.waiting);
	loop_defer(qp->loop, &qp->reads.issue);
}

void rc_reads_complete(struct rc_qp *qp, uint32_t count)
{
	struct rc_reads *reads = &qp->reads;

	while (reads->count && (int32_t)(count - reads->requests[reads->first].number) >= 0) {
		const struct rc_read_request *request = &reads->requests[reads->first];
		struct link_read *read = request->read;
		bool wanted = !read->abandoned && rc_qp_is_live(qp);

		reads->first = (reads->first + 1) % RC_READS_MAX;
		reads->count--;
		if (request->bounce && wanted)
			memcpy(read->to + read->arrived, request->bounce->bytes, request->len);
		read->arrived += request->len;
		loop_note_traffic(qp->loop);
		if (!wanted || read->arrived < read->len)
			continue;
		if (reads->used_key_count + read->extent > RC_WINDOWS) {
			rc_qp_protocol_error(qp, "it exceeded the limit of %zu outstanding extents",
					     RC_WINDOWS);
			continue;
		}
		for (size_t i = 0; i < read->extent; i++)
			reads->used_keys[reads->used_key_count++] = read->extents[i].key;
		reads_finish(read, true);
	}
}

void rc_reads_cancel(struct rc_qp *qp)
{
	while (!cds_list_empty(&qp->reads.waiting))
		reads_finish(cds_list_first_entry(&qp->reads.waiting, struct link_read, entry),
			     false);
}
