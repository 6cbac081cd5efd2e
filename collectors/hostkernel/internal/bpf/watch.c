// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Reports what marked threads do and suffer. Each program first looks for a
// mark, and returns if there is none. What is allowed is decided in Go.

//go:build ignore

#include "kernel.h"
#include "record.h"

// The kernel shows its structures only to GPL-compatible programs.
char watch_license[] SEC("license") = "GPL";

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct mark);
} marks SEC(".maps");

// For each watch, the records that found no room and the threads that got no mark.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 8192);
	__type(key, u64);
	__type(value, u64);
} losses SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} records SEC(".maps");

const volatile struct call calls[CALLS];

// Keeps in the BTF a type that bpf2go turns into Go.
const struct head shared_head = {};

static __always_inline struct mark *watched(struct task_struct *task)
{
	struct mark *mark = bpf_task_storage_get(&marks, task, 0, 0);
	return mark && mark->stage != STAGE_JAILER ? mark : 0;
}

static __always_inline void lose(struct mark *mark)
{
	u64 watch = mark->watch;
	u64 *lost = bpf_map_lookup_elem(&losses, &watch);
	if (lost)
		__sync_fetch_and_add(lost, 1);
}

// path_size counts a closing zero, or is an error.
static __always_inline void submit(struct mark *mark, struct task_struct *task, struct head *head, long path_size)
{
	u64 length = path_size > 0 && path_size <= PATH_BYTES ? path_size - 1 : 0;
	// The compiler checks one register and uses another, which the verifier of 6.12 cannot follow.
	barrier_var(length);
	u64 size = sizeof(*head) + (length & (PATH_BYTES - 1));
	head->watch = mark->watch;
	head->pid = task->tgid;
	if (bpf_ringbuf_output(&records, head, size, 0))
		lose(mark);
}

static __always_inline void report(struct mark *mark, struct task_struct *task, enum sighting sighting, s32 number, u32 other)
{
	struct head head = {.sighting = sighting, .number = number, .other = other};
	submit(mark, task, &head, 0);
}

static __always_inline s32 innermost_pid(struct task_struct *task)
{
	struct pid *pid = task->thread_pid;
	s32 nr = 0;
	bpf_probe_read_kernel(&nr, sizeof(nr), (void *)&pid->numbers + pid->level * bpf_core_type_size(struct upid));
	return nr;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(vmm_exec, struct task_struct *task, int old_pid, struct linux_binprm *program)
{
	struct mark *mark = bpf_task_storage_get(&marks, task, 0, 0);
	if (!mark)
		return 0;
	struct record record = {.head.sighting = SIGHTING_EXEC};
	if (mark->stage == STAGE_JAILER) {
		mark->stage = STAGE_VMM;
		mark->own_pid = innermost_pid(task);
		record.head.sighting = SIGHTING_START;
	}
	submit(mark, task, &record.head, bpf_probe_read_kernel_str(record.path, PATH_BYTES, program->filename));
	return 0;
}

// Unlike sched_process_fork, this also sees the threads that the kernel makes for a process.
SEC("tp_btf/task_newtask")
int BPF_PROG(vmm_clone, struct task_struct *child)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct mark *mark = watched(task);
	if (!mark)
		return 0;
	struct mark inherited = *mark;
	if (child->tgid != task->tgid) {
		inherited.stage = STAGE_STRAY;
		report(mark, task, SIGHTING_FORK, 0, child->tgid);
	}
	if (!bpf_task_storage_get(&marks, child, &inherited, BPF_LOCAL_STORAGE_GET_F_CREATE))
		lose(mark);
	return 0;
}

static __always_inline u64 argument(struct pt_regs *registers, u8 which)
{
	u64 first = registers->di, second = registers->si, third = registers->dx;
	// Keeps the compiler from choosing among addresses, which the verifier refuses.
	barrier_var(first);
	barrier_var(second);
	barrier_var(third);
	return which == 1 ? first : which == 2 ? second : third;
}

// A call that seccomp refuses never reaches sys_enter, but does come through here.
SEC("tp_btf/sys_exit")
int BPF_PROG(vmm_call, struct pt_regs *registers, long result)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct mark *mark = watched(task);
	if (!mark)
		return 0;
	if (mark->stage == STAGE_STRAY) {
		// This is its return from fork. Without a PID namespace it would outlive the VMM.
		bpf_send_signal(SIGKILL);
		return 0;
	}
	// A return from a signal handler leaves -1 here.
	s32 number = registers->orig_ax;
	if (task->thread_info.status & TS_COMPAT || number >= X32_SYSCALL_BIT) {
		report(mark, task, SIGHTING_CALL_32, number, 0);
		return 0;
	}
	u64 index = (u32)number;
	barrier_var(index);
	if (index >= CALLS)
		return 0;
	const volatile struct call *call = &calls[index];
	if (!call->watched)
		return 0;
	if (task->seccomp.mode == SECCOMP_MODE_DEAD)
		result = -EPERM;
	if ((call->only_failed && result >= 0) || (call->only_others && (s32)registers->di == mark->own_pid))
		return 0;

	struct record record = {.head = {
		.sighting = SIGHTING_CALL, .number = number, .result = result,
		.arguments = {registers->di, registers->si, registers->dx},
	}};
	long path_size = 0;
	if (call->path_argument)
		path_size = bpf_probe_read_user_str(record.path, PATH_BYTES, (void *)argument(registers, call->path_argument));
	if (call->pointer_argument &&
	    bpf_probe_read_user(&record.head.pointee, sizeof(u64), (void *)argument(registers, call->pointer_argument)))
		record.head.pointee = -1;
	submit(mark, task, &record.head, path_size);
	return 0;
}

// The running thread is the sender only if the signal says that a process sent
// it: a timer or the OOM killer borrows whichever thread happens to run.
SEC("tp_btf/signal_generate")
int BPF_PROG(vmm_signal, int signal, struct kernel_siginfo *info, struct task_struct *target)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct mark *suffering = watched(target);
	if (!suffering && task->tgid == target->tgid)
		return 0;
	struct mark *acting = suffering ? 0 : watched(task);
	if (!suffering && !acting)
		return 0;
	// In place of an address, 0 stands for the running thread and 1 for the kernel.
	int code;
	if (bpf_core_read(&code, sizeof(code), &info->si_code))
		code = info ? SI_KERNEL : SI_USER;
	// As it ends, the first process of a PID namespace kills its own threads.
	if (task->tgid == target->tgid && task->flags & PF_EXITING)
		return 0;
	u32 sender = code == SI_USER || code == SI_QUEUE || code == SI_TKILL ? task->tgid : 0;
	if (suffering && sender != target->tgid)
		report(suffering, target, SIGHTING_SIGNAL_RECEIVED, signal, sender);
	// The arguments of tkill do not show whose thread it names.
	if (acting && code == SI_TKILL)
		report(acting, task, SIGHTING_SIGNAL_SENT, signal, target->tgid);
	return 0;
}

// Seccomp can end a single thread without sending it a signal, and the OOM
// killer's own tracepoint names only a PID before Linux 6.9. Both show here.
SEC("tp_btf/sched_process_exit")
int BPF_PROG(vmm_exit, struct task_struct *task)
{
	struct mark *mark = watched(task);
	if (!mark)
		return 0;
	if ((task->exit_code & 0x7f) == SIGSYS)
		report(mark, task, SIGHTING_SIGSYS, SIGSYS, 0);
	if (task->signal->oom_mm)
		report(mark, task, SIGHTING_OOM, 0, 0);
	return 0;
}
