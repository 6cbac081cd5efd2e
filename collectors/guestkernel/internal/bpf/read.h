// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Reads. The kernel only rules paths out, with a Bloom filter that the host
// fills; package sensitive holds the other half of this hashing.
#pragma once

#define FNV_BASIS 2166136261u
#define FNV_PRIME 16777619u
#define STEP_BYTES 8

static __always_inline u32 filter_bit(u16 bit)
{
	return control.filter[bit / 8] >> (bit % 8) & 1;
}

static __always_inline u32 in_filter(u32 hash)
{
	return filter_bit(hash) & filter_bit(hash >> 16);
}

// match_bytes looks up, at the end of each component, that component and the
// path so far. It takes several bytes because a call is dear under emulation.
static long match_bytes(u32 step, struct scratch **ctx)
{
	struct scratch *s = *ctx;
	u8 *text = (u8 *)s->text + at_most(step * STEP_BYTES, PATH_BYTES);
	u32 prefix = s->prefix_hash, name = s->name_hash;

#pragma unroll
	for (int i = 0; i < STEP_BYTES; i++) {
		u8 c = text[i];

		if (c == '/' || !c) {
			s->done |= in_filter(prefix) | in_filter(name);
			if (!c)
				return 1;
			name = FNV_BASIS;
		} else {
			name = (name ^ c) * FNV_PRIME;
		}
		prefix = (prefix ^ c) * FNV_PRIME;
	}
	s->prefix_hash = prefix;
	s->name_hash = name;
	return 0;
}

static __always_inline bool may_be_sensitive(struct scratch *s)
{
	struct scratch *ctx = s;

	// Such a path could be in any folder, or ends in the kernel's " (deleted)".
	if (s->file.file.flags)
		return true;
	s->prefix_hash = s->name_hash = FNV_BASIS;
	s->done = 0;
	bpf_loop(PATH_BYTES / STEP_BYTES, match_bytes, &ctx, 0);
	return s->done;
}

// Runs once an open has succeeded, before the caller has the descriptor.
SEC("lsm/file_post_open")
int BPF_PROG(file_post_open, struct file *file)
{
	if (!(file->f_mode & FMODE_READ) || !S_ISREG(file->f_inode->i_mode))
		return 0;
	// Neither a program being started nor a file just made is being read.
	if (file->f_flags & __FMODE_EXEC || file->f_mode & FMODE_CREATED)
		return 0;
	struct scratch *s = begin_file(RECORD_READ, VIA_NONE, &file->f_path);
	if (!s)
		return 0;
	put_path(&s->file.file, s->text, &file->f_path);
	if (control.all_reads || may_be_sensitive(s))
		return finish_file(s);
	release_scratch();
	return 0;
}
