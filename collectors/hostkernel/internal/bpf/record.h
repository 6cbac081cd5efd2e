// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// What the programs and their reader share.
#pragma once

#define CALLS 512
#define PATH_BYTES 256

enum stage {
	// The jailer is ours. The VMM is what it becomes at its next exec.
	STAGE_JAILER,
	STAGE_VMM,
	// A process that the VMM started.
	STAGE_STRAY,
};

// A mark lives and dies with its thread, so no reuse of a PID can mislead.
struct mark {
	u64 watch;
	u32 stage;
	// What the VMM calls itself, in its own PID namespace.
	s32 own_pid;
};

// A call says how to report one system call. Arguments count from 1; 0 is none.
struct call {
	u8 watched;
	// Where it succeeds, another tracepoint tells more.
	u8 only_failed;
	// It is left out when its first argument is the VMM's own PID.
	u8 only_others;
	u8 path_argument;
	// It points at a structure, whose first word is reported.
	u8 pointer_argument;
};

enum sighting {
	// The jailer became the VMM.
	SIGHTING_START,
	SIGHTING_EXEC,
	// other is the new process.
	SIGHTING_FORK,
	// number is the system call.
	SIGHTING_CALL,
	SIGHTING_CALL_32,
	// number is the signal, and other its target or sender.
	SIGHTING_SIGNAL_SENT,
	SIGHTING_SIGNAL_RECEIVED,
	SIGHTING_SIGSYS,
	SIGHTING_OOM,
};

// A head is followed by a path, if there is one and it could be read.
struct head {
	u64 watch;
	u64 arguments[3];
	// All ones if it could not be read.
	u64 pointee;
	s64 result;
	enum sighting sighting;
	u32 pid, other;
	s32 number;
};

struct record {
	struct head head;
	char path[PATH_BYTES];
};
