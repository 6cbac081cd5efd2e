// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// The little of an x86-64 kernel that the watch reads. Only names matter: the
// loader finds each field's offset in the running kernel's BTF.
#pragma once

typedef unsigned char __u8, u8;
typedef unsigned short __u16, __be16;
typedef unsigned int __u32, __be32, __wsum, u32;
typedef unsigned long long __u64, u64;
typedef int __s32, s32;
typedef long long __s64, s64;

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>
#include <bpf/bpf_core_read.h>

#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_MAP_TYPE_TASK_STORAGE 29
#define BPF_F_NO_PREALLOC 1
#define BPF_LOCAL_STORAGE_GET_F_CREATE 1

#define EPERM 1
#define SIGKILL 9
#define SIGSYS 31
#define SI_USER 0
#define SI_QUEUE -1
#define SI_TKILL -6
#define SI_KERNEL 0x80
#define PF_EXITING 4
#define TS_COMPAT 2
#define X32_SYSCALL_BIT 0x40000000
#define SECCOMP_MODE_DEAD 3

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs { unsigned long di, si, dx, orig_ax; };
struct kernel_siginfo { int si_code; };
struct linux_binprm { const char *filename; };
struct upid { int nr; };
struct pid { unsigned int level; struct upid numbers[]; };
struct thread_info { u32 status; };
struct seccomp { int mode; };
struct signal_struct { struct mm_struct *oom_mm; };
struct task_struct {
	struct thread_info thread_info;
	unsigned int flags;
	int tgid, exit_code;
	struct pid *thread_pid;
	struct signal_struct *signal;
	struct seccomp seccomp;
};

#pragma clang attribute pop
