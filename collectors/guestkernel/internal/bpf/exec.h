// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Exec. All that can fail (hashing, finding room in the ring) is done while the
// exec can still be refused; the record is written once it is certain.
#pragma once

#define EXEC_OVERHEAD (sizeof(struct exec_record) + 3 * NAME_BYTES)
#define CHUNK_BYTES 128
// More steps than 6 MiB of arguments and their pointers can take.
#define MAX_STEPS (1 << 20)

// Keyed by the address of the exec's linux_binprm.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 4096);
	__type(key, u64);
	__type(value, struct script);
} scripts SEC(".maps");

static __always_inline void release_claim(struct task_state *state)
{
	__sync_fetch_and_add(&control.claimed, -(u64)state->claim);
	state->claim = 0;
}

static __always_inline int remember_script(struct linux_binprm *bprm, struct digest *digest)
{
	u64 key = (u64)bprm;

	// An interpreter may be a script too; the first is what was asked for.
	if (bpf_map_lookup_elem(&scripts, &key))
		return 0;
	struct scratch *s = take_scratch();
	if (!s)
		return -ENOMEM;
	put_path(&s->script.name, s->script.text, &bprm->file->f_path);
	s->script.digest = *digest;
	long err = bpf_map_update_elem(&scripts, &key, &s->script, BPF_NOEXIST);
	release_scratch();
	return err ? -ENOMEM : 0;
}

// Runs for the file that was asked for, then for each interpreter.
SEC("lsm.s/bprm_check_security")
int BPF_PROG(exec_check, struct linux_binprm *bprm)
{
	struct task_state *state = state_of(bpf_get_current_task_btf());

	if (!state)
		return 0;
	if (!digest_file(&state->digest, bprm->file))
		return -EIO;
	release_claim(state);
	// The arguments and the environment: where one ends is not known yet.
	state->claim = bprm->exec - bprm->p + EXEC_OVERHEAD;
	__sync_fetch_and_add(&control.claimed, state->claim);
	if (admit())
		return -ENOBUFS;
	return bprm->buf[0] == '#' && bprm->buf[1] == '!' ? remember_script(bprm, &state->digest) : 0;
}

// The end of every exec, failed or not.
SEC("fentry/free_bprm")
int BPF_PROG(exec_end, struct linux_binprm *bprm)
{
	struct task_state *state = state_of(bpf_get_current_task_btf());
	u64 key = (u64)bprm;

	if (state) {
		release_claim(state);
		bpf_map_delete_elem(&scripts, &key);
	}
	return 0;
}

// The arguments lie on the new program's stack, which nothing else can reach yet.
struct arguments {
	struct bpf_dynptr *record;
	struct task_state *state;
	u64 start;
	u32 offset;
};

static long measure_argument(u32 i, struct arguments *args)
{
	struct argv_progress *argv = &args->state->argv;
	char chunk[CHUNK_BYTES];

	if (!argv->left)
		return 1;
	int n = bpf_copy_from_user_str(chunk, sizeof(chunk), (void *)args->start + argv->bytes, 0);
	if (n <= 0)
		return 1;
	// A full chunk ends in a NUL that is not the argument's.
	if (n == sizeof(chunk))
		n--;
	else
		argv->left--;
	argv->bytes += n;
	return 0;
}

static long copy_arguments(u32 i, struct arguments *args)
{
	struct argv_progress *argv = &args->state->argv;
	char chunk[CHUNK_BYTES];
	u64 n = at_most(argv->bytes - argv->copied, sizeof(chunk));

	if (!n || bpf_copy_from_user(chunk, n, (void *)args->start + argv->copied) ||
	    bpf_dynptr_write(args->record, args->offset + argv->copied, chunk, n, 0))
		return 1;
	argv->copied += n;
	return 0;
}

SEC("lsm.s/bprm_committed_creds")
int BPF_PROG(exec_commit, struct linux_binprm *bprm)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state = state_of(task);
	struct bpf_dynptr out;
	u64 key = (u64)bprm;

	if (!state)
		return 0;
	state->in_agent = false;
	state->argv = (struct argv_progress){ .left = bprm->argc };
	struct arguments args = { .record = &out, .state = state, .start = bprm->p };
	bpf_loop(MAX_STEPS, measure_argument, &args, 0);

	struct scratch *s = take_scratch();
	if (!s)
		return 0;
	struct exec_record *record = &s->exec;
	*record = (struct exec_record){
		.parent = state->parent,
		.digest = state->digest,
		.gid = workload_id(task->cred->egid.val),
		.real_uid = workload_id(task->cred->uid.val),
		// If the stack could not be read to the end, a byte more marks it as cut.
		.argv_bytes = state->argv.bytes + (state->argv.left ? 1 : 0),
	};
	identify(&record->head, task, RECORD_EXEC);
	record->head.time = bpf_ktime_get_tai_ns();
	put_path(&record->executable, s->exec_text, &bprm->file->f_path);
	u64 size = text_len(&record->executable);
	// Only bpf_d_path accepts a path reached through task->fs, and only under RCU.
	bpf_rcu_read_lock();
	finish_path(&record->directory, s->exec_text + size, task->fs->pwd.dentry,
		    bpf_d_path(&task->fs->pwd, s->exec_text + size, PATH_BYTES));
	bpf_rcu_read_unlock();
	size += text_len(&record->directory);
	struct script *script = bpf_map_lookup_elem(&scripts, &key);
	if (script) {
		record->script = script->name;
		record->script_digest = script->digest;
		bpf_probe_read_kernel(s->exec_text + size, text_len(&script->name), script->text);
		size += text_len(&script->name);
	}
	size += sizeof(*record);
	args.offset = size;
	long err = bpf_ringbuf_reserve_dynptr(&ring, size + state->argv.bytes, 0, &out);
	bpf_dynptr_write(&out, 0, record, size, 0);
	release_scratch();
	release_claim(state);
	if (err) {
		bpf_ringbuf_discard_dynptr(&out, BPF_RB_NO_WAKEUP);
		lose();
		return 0;
	}

	bpf_loop(MAX_STEPS, copy_arguments, &args, 0);
	bpf_dynptr_write(&out, offsetof(struct exec_record, argv_copied), &state->argv.copied, sizeof(u32), 0);
	bpf_ringbuf_submit_dynptr(&out, wakeup(backlog()));
	return 0;
}
