// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Naming files. Names are built in per-CPU scratch space, which is only safe
// between take_scratch and release_scratch: LSM programs can be preempted.
#pragma once

#define NAME_BYTES (PATH_BYTES + LEAF_BYTES)

// script is what an exec remembers of a "#!" file until its interpreter runs.
struct script {
	struct name name;
	struct digest digest;
	char text[NAME_BYTES];
};

struct scratch {
	// Loop state is kept here, where the verifier does not track its values.
	u32 at, prefix_hash, name_hash, done;
	struct dentry *dentry, *mount_root, *process_root;
	union {
		struct {
			struct file_record file;
			char text[2 * NAME_BYTES + LEAF_BYTES];
		};
		struct {
			struct exec_record exec;
			char exec_text[3 * NAME_BYTES];
		};
		struct script script;
	};
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct scratch);
} scratches SEC(".maps");

static __always_inline struct scratch *take_scratch(void)
{
	u32 zero = 0;
	// BPF programs never migrate, so this stays the right CPU's.
	struct scratch *s = bpf_map_lookup_elem(&scratches, &zero);

	if (s)
		bpf_preempt_disable();
	return s;
}

static __always_inline void release_scratch(void)
{
	bpf_preempt_enable();
}

// at_most bounds n in a way that the compiler cannot hide from the verifier.
static __always_inline u64 at_most(u64 n, const u64 max)
{
	asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(n) : "i"(max));
	return n;
}

static __always_inline u64 text_len(struct name *name)
{
	return at_most(name->path_len + name->leaf_len, NAME_BYTES);
}

static __always_inline bool is_unlinked(struct dentry *dentry)
{
	if (dentry->d_hash.pprev)
		return false;
	// The root of a file system is unhashed too; a memfd names itself.
	return (u64)BPF_CORE_READ(dentry, d_parent) != (u64)dentry || BPF_CORE_READ(dentry, d_op, d_dname);
}

static __always_inline void describe(struct name *name, struct dentry *dentry)
{
	struct inode *inode = dentry->d_inode;

	*name = (struct name){ .inode = inode ? inode->i_ino : 0, .device = dentry->d_sb->s_dev };
}

static __always_inline void put_leaf(struct name *name, char *text, struct dentry *dentry)
{
	long n = bpf_probe_read_kernel_str(text + at_most(name->path_len, PATH_BYTES), LEAF_BYTES, dentry->d_name.name);

	name->leaf_len = n > 0 ? n - 1 : 0;
}

// finish_path completes a name whose path the kernel wrote, returning n.
static __always_inline void finish_path(struct name *name, char *text, struct dentry *dentry, long n)
{
	describe(name, dentry);
	if (is_unlinked(dentry))
		name->flags |= NAME_UNLINKED;
	if (n > 0) {
		name->path_len = n - 1;
		return;
	}
	name->flags |= NAME_CUT;
	put_leaf(name, text, dentry);
}

static __always_inline void put_path(struct name *name, char *text, struct path *path)
{
	finish_path(name, text, path->dentry, bpf_path_d_path(path, text, PATH_BYTES));
}

// put_child names an entry of a folder. The host joins the two.
static __always_inline void put_child(struct name *name, char *text, struct path *dir, struct dentry *child)
{
	int n = bpf_path_d_path(dir, text, PATH_BYTES);

	describe(name, child);
	if (n > 0)
		name->path_len = n - 1;
	else
		name->flags |= NAME_CUT;
	put_leaf(name, text, child);
}

static __always_inline bool at_root(struct scratch *s)
{
	return s->dentry == s->mount_root || s->dentry == s->process_root;
}

static long count_folder(u32 i, struct scratch **ctx)
{
	struct scratch *s = *ctx;
	struct dentry *dentry = s->dentry;

	if (at_root(s))
		return 1;
	s->file.depth++;
	s->dentry = BPF_CORE_READ(dentry, d_parent);
	return 0;
}

static long put_component(u32 i, struct scratch **ctx)
{
	struct scratch *s = *ctx;
	struct dentry *dentry = s->dentry;
	u64 at = s->at;

	if (at > PATH_BYTES)
		return 1;
	s->done = at_root(s);
	if (s->done)
		return 1;
	long n = bpf_probe_read_kernel_str(s->text + at_most(at, PATH_BYTES), LEAF_BYTES, BPF_CORE_READ(dentry, d_name.name));
	if (n <= 0)
		return 1;
	s->at = at + n;
	s->dentry = BPF_CORE_READ(dentry, d_parent);
	return 0;
}

// put_link_source names the old file of a hard link. The hook gives no mount
// for it, so the kernel cannot spell its path. But both names are on one mount:
// this writes the components below that mount, leaf first, and the depth of the
// new name's folder, from which the host works out the mount point.
static __always_inline void put_link_source(struct scratch *s, struct dentry *old, struct path *new_dir)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct name *name = &s->file.file;
	struct scratch *ctx = s;

	s->mount_root = new_dir->mnt->mnt_root;
	s->process_root = task->fs->root.dentry;
	s->dentry = new_dir->dentry;
	bpf_loop(PATH_BYTES / 2, count_folder, &ctx, 0);
	s->dentry = old;
	s->at = s->done = 0;
	bpf_loop(PATH_BYTES / 2, put_component, &ctx, 0);

	describe(name, old);
	if (is_unlinked(old))
		name->flags |= NAME_UNLINKED;
	if (s->done) {
		name->flags |= NAME_REVERSED;
		name->path_len = s->at;
	} else {
		name->flags |= NAME_CUT;
		put_leaf(name, s->text, old);
	}
}
