/* The receiving half of zero copy: RDMA READs, the most urgent message first. */
#include <string.h>

#include "transport/rdma/station.h"

/* Few and short enough that an urgent message never waits long behind them. */
#define READ_PIECE (1U << 20)

static struct link_read *next_to_issue(const struct rdma_reads *reads)
{
	struct link_read *best = NULL;
	struct link_read *read;

	cds_list_for_each_entry(read, &reads->waiting, entry)
		if (read->issued < read->len && !read->abandoned &&
		    (!best || read->lane > best->lane))
			best = read;
	return best;
}

/* Until its destination is registered, a message comes through the send buffers. */
static bool issue_piece(struct rdma_link *rdma, struct link_read *read)
{
	struct ibv_mr *mr = registration_find(rdma, read->region);
	struct rdma_buffer *bounce = mr ? NULL : frames_take_buffer(rdma);
	uint32_t len = MIN(read->len - read->issued, mr ? READ_PIECE : rdma->own.buffer_size);
	struct rdma_reads *reads = &rdma->reads;
	uint8_t *to = read->to + read->issued;
	struct ibv_send_wr *request;

	if (!mr && !bounce)
		return false;
	request = frames_add_request(rdma, IBV_WR_RDMA_READ, bounce);
	request->send_flags = IBV_SEND_SIGNALED;
	request->num_sge = 1;
	*request->sg_list = mr ? (struct ibv_sge){ (uintptr_t)to, len, mr->lkey } :
				 (struct ibv_sge){ (uintptr_t)bounce->bytes, len, bounce->lkey };
	request->wr.rdma.remote_addr = read->address + read->issued;
	request->wr.rdma.rkey = read->key;
	reads->pieces[(reads->first + reads->count++) % RDMA_READS_MAX] = (struct read_piece){
		.read = read, .bounce = bounce, .len = len, .number = rdma->posted
	};
	read->issued += len;
	if (bounce)
		count_up(&rdma->loop->counters, rdma_bytes_bounced, len);
	else
		count_up(&rdma->loop->counters, rdma_bytes_read, len);
	return true;
}

static void finish(struct link_read *read, bool complete)
{
	cds_list_del(&read->entry);
	read->done(read, complete);
}

/* A key that was not read to its end stays open, since the peer may offer it again. */
static void finish_abandoned(struct rdma_reads *reads)
{
	struct link_read *read;
	struct link_read *next;

	cds_list_for_each_entry_safe(read, next, &reads->waiting, entry)
		if (read->abandoned && read->arrived == read->issued)
			finish(read, false);
}

static void issue(struct task *task)
{
	struct rdma_link *rdma = container_of(task, struct rdma_link, reads.issue);
	struct link_read *read;

	if (!rdma_link_is_live(rdma))
		return;
	finish_abandoned(&rdma->reads);
	while (rdma->reads.count < RDMA_READS_MAX && frames_room(rdma) > 1 &&
	       (read = next_to_issue(&rdma->reads)) && issue_piece(rdma, read))
		;
	frames_flush(rdma->link);
}

void reads_init(struct rdma_link *rdma)
{
	CDS_INIT_LIST_HEAD(&rdma->reads.waiting);
	rdma->reads.issue.run = issue;
}

void reads_begin(struct rmsg_link *link, struct link_read *read)
{
	struct rdma_link *rdma = link->state;

	read->issued = read->arrived = 0;
	cds_list_add_tail(&read->entry, &rdma->reads.waiting);
	loop_defer(rdma->loop, &rdma->reads.issue);
}

void reads_completed(struct rdma_link *rdma, uint32_t count)
{
	struct rdma_reads *reads = &rdma->reads;

	while (reads->count && (int32_t)(count - reads->pieces[reads->first].number) >= 0) {
		const struct read_piece *piece = &reads->pieces[reads->first];
		struct link_read *read = piece->read;
		bool wanted = !read->abandoned && rdma_link_is_live(rdma);

		reads->first = (reads->first + 1) % RDMA_READS_MAX;
		reads->count--;
		if (piece->bounce && wanted)
			memcpy(read->to + read->arrived, piece->bounce->bytes, piece->len);
		read->arrived += piece->len;
		loop_note_traffic(rdma->loop);
		if (!wanted || read->arrived < read->len)
			continue;
		if (reads->spent_count == ARRAY_SIZE(reads->spent)) {
			link_fail(rdma->link, RMSG_CAUSE_PROTOCOL,
				  "the peer broke the protocol: it offered more than it may");
			continue;
		}
		reads->spent[reads->spent_count++] = read->key;
		finish(read, true);
	}
}

void reads_release(struct rdma_link *rdma)
{
	while (!cds_list_empty(&rdma->reads.waiting))
		finish(cds_list_first_entry(&rdma->reads.waiting, struct link_read, entry), false);
}
