// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// What the sensor shares with Go: the records in the ring and the control
// block. The Go types are generated from these. Any change here needs a new
// wire.Version.
#pragma once

enum size {
	RING_BYTES = 8 << 20,
	// With this much unacknowledged, the workload is frozen.
	FREEZE_BYTES = 768 << 10,
	// Past this, hooks refuse. Below it there is room for the largest argv the
	// kernel accepts (6 MiB); above it, for exits, which cannot be refused.
	REFUSE_BYTES = 7 << 20,
	// PATH_MAX, with room for the kernel's " (deleted)" and a NUL.
	PATH_BYTES = 4096 + 16,
	LEAF_BYTES = 256,
	ADDRESS_BYTES = 112,
	TARGET_BYTES = 256,
	FILTER_BITS = 1 << 16,
};

enum record_type {
	RECORD_HEARTBEAT = 1,
	RECORD_FORK,
	RECORD_EXEC,
	RECORD_EXIT,
	RECORD_CREATE,
	RECORD_WRITE,
	RECORD_TRUNCATE,
	RECORD_DELETE,
	RECORD_RENAME,
	RECORD_LINK,
	RECORD_CHMOD,
	RECORD_CHOWN,
	RECORD_READ,
	RECORD_CONNECT,
	RECORD_LISTEN,
	RECORD_GUARD,
	RECORD_LIMIT,
	RECORD_FLOW,
};

enum via { VIA_NONE, VIA_MMAP, VIA_EXCHANGE, VIA_MKDIR, VIA_RMDIR, VIA_SYMLINK, VIA_TMPFILE, VIA_SENDTO };

enum guarded {
	GUARD_BPF = 1,
	GUARD_VSOCK,
	GUARD_PTRACE,
	GUARD_SIGNAL,
	GUARD_PRLIMIT,
	GUARD_USERNS,
	GUARD_MOUNT,
	GUARD_UMOUNT,
	GUARD_PIVOT_ROOT,
	GUARD_CHROOT,
	GUARD_MODULE,
};

enum limit { LIMIT_MEMORY = 1, LIMIT_PROCESSES, LIMIT_DISK };

enum name_flag {
	NAME_UNLINKED = 1,
	// The path did not fit; only the leaf follows.
	NAME_CUT = 2,
	// The path is relative to its mount and written leaf first: see put_link_source.
	NAME_REVERSED = 4,
};

struct head {
	u64 time;
	u64 process;
	u32 pid;
	u32 uid;
	u32 command;
	u16 type;
	u16 via;
};

// name describes path_len + leaf_len bytes of the text that follows a record.
struct name {
	u64 inode;
	u32 device;
	u16 path_len;
	u8 leaf_len;
	u8 flags;
};

struct heartbeat_record {
	struct head head;
	u64 flush;
	u64 lost;
	u64 refused;
	u64 stalls;
};

// value_record is a fork (the parent's id), an exit (the wait status) or a
// flow (see claim_flow).
struct value_record {
	struct head head;
	u64 value;
};

struct digest {
	u8 sha256[32];
};

// exec_record is followed by the text of its three names, then by argv.
struct exec_record {
	struct head head;
	u64 parent;
	struct name executable;
	struct name directory;
	struct name script;
	struct digest digest;
	struct digest script_digest;
	u32 gid;
	u32 real_uid;
	u32 argv_bytes;
	u32 argv_copied;
};

// file_record is followed by the text of its two names.
struct file_record {
	struct head head;
	struct name file;
	struct name other;
	u32 mode;
	u32 uid;
	u32 gid;
	// For a link: how many folders below its mount the new name is.
	u32 depth;
};

struct socket_record {
	struct head head;
	u16 family;
	u16 type;
	u16 protocol;
	u16 address_len;
	u8 address[ADDRESS_BYTES];
};

struct guard_record {
	struct head head;
	u16 action;
	u16 denied;
	// A bpf command, a signal, or 0.
	u32 number;
	// The id of the process aimed at, or 0.
	u64 victim;
	u8 target[TARGET_BYTES];
};

struct limit_record {
	struct head head;
	u32 limit;
	u32 count;
};

// control_block is mapped into PID 1, which steers the sensor without system calls.
struct control_block {
	// The reader wants to be woken once the ring's write position gets here.
	u64 wake_at;
	// The host's latest flush request, which the next heartbeat answers.
	u64 flush;
	u64 stalls;
	// Runs that the kernel skipped, as counted by PID 1.
	u64 missed;
	u64 lost;
	u64 refused;
	// Room in the ring promised to execs under way.
	u64 claimed;
	u64 processes;
	// Counts truncations by name, each of which voids all cached digests.
	u64 truncations;
	// Keeps the workload from choosing two destinations with one hash.
	u64 secret;
	u64 agent_cred;
	u32 sensor_pid;
	u32 agent_pid;
	u32 id_base;
	u32 lower_device;
	u32 frozen;
	u32 all_reads;
	u32 allow_namespaces;
	// Some hits of a limit are counted but not yet reported.
	u32 flooded;
	// A Bloom filter of sensitive paths and names; the host has the last word.
	u8 filter[FILTER_BITS / 8];
};
