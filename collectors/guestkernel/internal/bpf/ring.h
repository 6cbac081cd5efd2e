// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// The no-drop rule. A record stays in the ring until the host has it on disk,
// so the ring's backlog is all that the host has not acknowledged.
#pragma once

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_BYTES);
} ring SEC(".maps");

static __always_inline u64 backlog(void)
{
	return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
}

static __always_inline int refuse(void)
{
	__sync_fetch_and_add(&control.refused, 1);
	return -ENOBUFS;
}

static __always_inline bool is_crowded(u64 backlog)
{
	return backlog + control.claimed > REFUSE_BYTES;
}

// admit fails the action unless its record is sure to fit.
static __always_inline int admit(void)
{
	return is_crowded(backlog()) ? refuse() : 0;
}

// wakeup wakes the reader only if it asked, or has to freeze the workload:
// waking it costs far more than a record does.
static __always_inline u64 wakeup(u64 backlog)
{
	if (bpf_ringbuf_query(&ring, BPF_RB_PROD_POS) >= control.wake_at) {
		control.wake_at = ~0ULL;
		return BPF_RB_FORCE_WAKEUP;
	}
	return !control.frozen && backlog >= FREEZE_BYTES ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline long output(struct head *record, u64 size, u64 flags)
{
	record->time = bpf_ktime_get_tai_ns();
	return bpf_ringbuf_output(&ring, record, size, flags);
}

static __always_inline void lose(void)
{
	__sync_fetch_and_add(&control.lost, 1);
}

// record_or_refuse is for actions still to come. Hooks return its result.
static __always_inline int record_or_refuse(struct head *record, u64 size)
{
	u64 waiting = backlog();

	return is_crowded(waiting) || output(record, size, wakeup(waiting)) ? refuse() : 0;
}

// record_fact is for what can no longer be refused.
static __always_inline void record_fact(struct head *record, u64 size)
{
	if (output(record, size, wakeup(backlog())))
		lose();
}
