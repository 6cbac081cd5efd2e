// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Limits. A command's first hit of each is recorded at once; the flood that
// usually follows is counted, and reported with the next heartbeat.
#pragma once

struct limit_key {
	u32 command;
	u32 limit;
};

// The head is that of the latest hit; the count, of those not yet reported.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 256);
	__type(key, struct limit_key);
	__type(value, struct limit_record);
} floods SEC(".maps");

static __always_inline void record_hit(struct limit_record *record)
{
	record->count = 1;
	if (output(&record->head, sizeof(*record), BPF_RB_FORCE_WAKEUP))
		lose();
}

static __always_inline void count_hit(enum limit limit)
{
	struct limit_record record = { .limit = limit };

	if (!identify_current(&record.head, RECORD_LIMIT))
		return;
	struct limit_key key = { record.head.command, limit };
	struct limit_record *flood = bpf_map_lookup_elem(&floods, &key);
	if (flood) {
		flood->head = record.head;
		__sync_fetch_and_add(&flood->count, 1);
		control.flooded = true;
		return;
	}
	bpf_map_update_elem(&floods, &key, &record, BPF_NOEXIST);
	record_hit(&record);
}

static long report_flood(void *map, struct limit_key *key, struct limit_record *flood, void *ctx)
{
	struct limit_record record = { .head = flood->head, .limit = flood->limit };

	record.count = __sync_lock_test_and_set(&flood->count, 0);
	if (record.count)
		record_fact(&record.head, sizeof(record));
	return 0;
}

static __always_inline void report_floods(void)
{
	if (__sync_lock_test_and_set(&control.flooded, false))
		bpf_for_each_map_elem(&floods, report_flood, NULL, 0);
}

// Kills are not folded: each names its victim.
SEC("tp_btf/mark_victim")
int BPF_PROG(limit_memory, struct task_struct *victim)
{
	struct limit_record record = { .limit = LIMIT_MEMORY };

	if (!identify(&record.head, victim, RECORD_LIMIT))
		return 0;
	// Each thread that needs memory in order to die is marked as well.
	struct task_state *main = state_of(victim->group_leader);
	if (!main || !__sync_lock_test_and_set(&main->oom_killed, 1))
		record_hit(&record);
	return 0;
}

SEC("fexit/pids_can_fork")
int BPF_PROG(limit_processes, void *task, void *cset, int result)
{
	if (result)
		count_hit(LIMIT_PROCESSES);
	return 0;
}

// ext4 asks this only after running out of blocks or inodes; "no" becomes ENOSPC.
SEC("fexit/ext4_should_retry_alloc")
int BPF_PROG(limit_disk, void *sb, int *retries, int retry)
{
	if (!retry)
		count_hit(LIMIT_DISK);
	return 0;
}
