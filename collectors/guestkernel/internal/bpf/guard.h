// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// The guard: what could blind or mislead the sensor is refused, and recorded.
// It is a second layer; the user namespace alone already withholds most of this.
#pragma once

static __always_inline bool begin_guard(struct guard_record *record, enum guarded action)
{
	if (!identify_current(&record->head, RECORD_GUARD))
		return false;
	__builtin_memset(&record->action, 0, sizeof(*record) - sizeof(record->head));
	record->action = action;
	return true;
}

static __always_inline int deny(struct guard_record *record)
{
	record->denied = true;
	record_or_refuse(&record->head, sizeof(*record));
	return -EPERM;
}

static __always_inline int deny_action(enum guarded action, u32 number)
{
	struct guard_record record;

	if (!begin_guard(&record, action))
		return 0;
	record.number = number;
	return deny(&record);
}

static __always_inline int guard_namespaces(enum guarded action, struct path *path)
{
	struct guard_record record;

	if (!begin_guard(&record, action))
		return 0;
	if (path && bpf_path_d_path(path, (char *)record.target, sizeof(record.target)) < 0)
		bpf_probe_read_kernel_str(record.target, sizeof(record.target), path->dentry->d_name.name);
	return control.allow_namespaces ? record_or_refuse(&record.head, sizeof(record)) : deny(&record);
}

// begin_attack starts a record if the caller is the workload's, and not the agent.
static __always_inline bool begin_attack(struct guard_record *record, enum guarded action)
{
	return begin_guard(record, action) && record->head.process != AGENT_ID;
}

SEC("lsm/bpf")
int BPF_PROG(guard_bpf, int command)
{
	return deny_action(GUARD_BPF, command);
}

SEC("lsm/socket_create")
int BPF_PROG(guard_vsock, int family)
{
	return family == AF_VSOCK ? deny_action(GUARD_VSOCK, 0) : 0;
}

static __always_inline bool is_untraceable(struct task_state *state)
{
	return !state || state->id == AGENT_ID || state->in_agent;
}

// Also guards /proc/PID/{mem,fd,root,environ}, pidfd_getfd and process_vm_writev.
SEC("lsm/ptrace_access_check")
int BPF_PROG(guard_ptrace, struct task_struct *target, u32 mode)
{
	struct task_state *self = state_of(bpf_get_current_task_btf()), *victim = state_of(target);
	struct guard_record record;

	if (!self || self->id == AGENT_ID)
		return 0;
	if (is_untraceable(victim))
		return -EPERM;
	// Allowed, but one process can now act under another's name.
	if (!(mode & PTRACE_MODE_ATTACH) || self->last_traced == victim->id || !begin_guard(&record, GUARD_PTRACE))
		return 0;
	record.victim = victim->id;
	if (record_or_refuse(&record.head, sizeof(record)))
		return -ENOBUFS;
	self->last_traced = record.victim;
	return 0;
}

// Refusals are recorded here, because the kernel may refuse before it asks the
// hook above. ps asks for read access to every process: not worth an event.
SEC("fexit/__ptrace_may_access")
int BPF_PROG(refused_ptrace, struct task_struct *target, u32 mode, int result)
{
	struct guard_record record;

	if (!result || !(mode & PTRACE_MODE_ATTACH) || !begin_attack(&record, GUARD_PTRACE))
		return 0;
	struct task_state *victim = state_of(target);
	record.victim = AGENT_ID;
	if (is_untraceable(victim))
		deny(&record);
	return 0;
}

SEC("lsm/ptrace_traceme")
int BPF_PROG(guard_traceme, struct task_struct *tracer)
{
	struct task_state *state = state_of(tracer);
	struct guard_record record;

	if (!begin_attack(&record, GUARD_PTRACE))
		return 0;
	record.victim = state ? state->id : AGENT_ID;
	if (record.victim == AGENT_ID)
		return deny(&record);
	// Told as any other tracing is: by the tracer, of the traced.
	record.victim = record.head.process;
	return identify(&record.head, tracer, RECORD_GUARD) ? record_or_refuse(&record.head, sizeof(record)) : 0;
}

static __always_inline int guard_agent(enum guarded action, u32 number)
{
	struct guard_record record;

	if (!begin_attack(&record, action))
		return 0;
	record.victim = AGENT_ID;
	record.number = number;
	return deny(&record);
}

SEC("lsm/task_kill")
int BPF_PROG(guard_signal, struct task_struct *target, void *info, int signal)
{
	return signal && is_agent(target) ? guard_agent(GUARD_SIGNAL, signal) : 0;
}

// F_SETOWN and F_SETSIG send any signal, later, from whatever context has the I/O.
SEC("lsm/file_send_sigiotask")
int BPF_PROG(guard_sigio, struct task_struct *target)
{
	return is_agent(target) ? -EPERM : 0;
}

// The hook names its target by credentials only. The agent's are noted whenever
// it forks, and no other process keeps them past its exec.
SEC("lsm/task_prlimit")
int BPF_PROG(guard_prlimit, struct cred *caller, struct cred *target, u32 flags)
{
	return flags & LSM_PRLIMIT_WRITE && (u64)target == control.agent_cred ? guard_agent(GUARD_PRLIMIT, 0) : 0;
}

SEC("lsm/userns_create")
int BPF_PROG(guard_userns)
{
	return guard_namespaces(GUARD_USERNS, NULL);
}

SEC("lsm/sb_mount")
int BPF_PROG(guard_mount, const char *source, struct path *path)
{
	return guard_namespaces(GUARD_MOUNT, path);
}

SEC("lsm/move_mount")
int BPF_PROG(guard_move_mount, struct path *from, struct path *to)
{
	return guard_namespaces(GUARD_MOUNT, to);
}

SEC("lsm/sb_umount")
int BPF_PROG(guard_umount)
{
	return guard_namespaces(GUARD_UMOUNT, NULL);
}

SEC("lsm/sb_pivotroot")
int BPF_PROG(guard_pivot_root, struct path *old, struct path *root)
{
	return guard_namespaces(GUARD_PIVOT_ROOT, root);
}

SEC("lsm/path_chroot")
int BPF_PROG(guard_chroot, struct path *path)
{
	int err = guard_namespaces(GUARD_CHROOT, path);

	// Not EPERM, which refused_chroot would record again.
	return err == -EPERM ? -EACCES : err;
}

// The kernel refuses the next three for want of a capability, before it asks any
// security module. They are watched only so that the attempt is on record.

SEC("fexit/__x64_sys_chroot")
int BPF_PROG(refused_chroot, void *regs, long result)
{
	if (result == -EPERM)
		deny_action(GUARD_CHROOT, 0);
	return 0;
}

SEC("fentry/__x64_sys_init_module")
int BPF_PROG(refused_module)
{
	deny_action(GUARD_MODULE, 0);
	return 0;
}

SEC("fentry/__x64_sys_finit_module")
int BPF_PROG(refused_module_file)
{
	deny_action(GUARD_MODULE, 0);
	return 0;
}
