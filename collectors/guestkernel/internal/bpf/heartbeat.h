// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Heartbeats. They come from an LSM program like most records, so they stop if
// the hooks are ever switched off, and they queue behind all that came before.
#pragma once

// PID 1 asks for one by sending itself signal 0.
SEC("lsm/task_kill")
int BPF_PROG(heartbeat, struct task_struct *target, void *info, int signal)
{
	if (signal || target->tgid != control.sensor_pid || bpf_get_current_pid_tgid() >> 32 != control.sensor_pid)
		return 0;
	// Read first: the answer must follow all that came before the request.
	struct heartbeat_record record = { .head.type = RECORD_HEARTBEAT, .flush = *(volatile u64 *)&control.flush };
	report_floods();
	record.lost = control.lost + control.missed;
	record.refused = control.refused;
	record.stalls = control.stalls;
	return output(&record.head, sizeof(record), BPF_RB_NO_WAKEUP) ? -ENOBUFS : 0;
}
