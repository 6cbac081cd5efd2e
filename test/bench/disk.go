//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/erofs/go-erofs"

	"github.com/glassbox/glassbox/collectors/disk"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/test/bench/paired"
)

func init() { register("disk", benchDisk) }

// benchDisk times the collector alone, from the start of its jail, on files of 4 KiB.
func benchDisk(ctx context.Context, b *bench) error {
	root, err := os.Create(filepath.Join(b.dir, "root"))
	if err != nil {
		return err
	}
	defer root.Close()
	if err := erofs.Create(root, erofs.WithTempDir(b.dir)).Close(); err != nil {
		return err
	}
	var trials []paired.Trial
	for _, c := range []struct {
		size  string
		files int
	}{{"1G", 1000}, {"100G", 1000}, {"1G", 10_000}} {
		template, err := diskWith(ctx, b.dir, c.size, 0)
		if err != nil {
			return err
		}
		defer template.Close()
		session, err := diskWith(ctx, b.dir, c.size, c.files)
		if err != nil {
			return err
		}
		defer session.Close()
		reading := disk.Reading{
			Program: "/usr/sbin/" + disk.Program, Jail: filepath.Base(b.dir), Root: root, Template: template, Session: session, Frozen: true,
		}
		trials = append(trials, paired.Timed(func(ctx context.Context) error {
			scan := disk.Read(ctx, reading, func(event.Observation) error { return nil })
			if scan.GetMessage() != "" || scan.GetCreated() != uint64(c.files+c.files/diskFolderFiles) {
				return fmt.Errorf("the reading of %d files gave %v", c.files, scan)
			}
			return nil
		}))
	}
	return errors.Join(
		b.compare(ctx, "read 1,000 files: disk of 100 GiB / 1 GiB", 1.25, 30, trials[0], trials[1]),
		b.compare(ctx, "read a disk: 10,000 files / 1,000", 11, 10, trials[0], trials[2]))
}

const diskFolderFiles = 100

func diskWith(ctx context.Context, dir, size string, files int) (*os.File, error) {
	tree, err := os.MkdirTemp(dir, "tree")
	if err == nil {
		err = os.Mkdir(filepath.Join(tree, "upper"), 0o755)
	}
	for n := 0; n < files && err == nil; n++ {
		folder := filepath.Join(tree, "upper", fmt.Sprint(n/diskFolderFiles))
		err = errors.Join(os.MkdirAll(folder, 0o755), os.WriteFile(filepath.Join(folder, fmt.Sprint(n)), bytes.Repeat([]byte("x"), 4096), 0o644))
	}
	if err != nil {
		return nil, err
	}
	image := tree + ".ext4"
	cmd := exec.CommandContext(ctx, "/usr/sbin/mkfs.ext4", "-q", "-b", "4096", "-i", "8192", "-J", "size=32", "-O", "^resize_inode,sparse_super2",
		"-E", "lazy_itable_init,lazy_journal_init,nodiscard,num_backup_sb=0", "-d", tree, image, size)
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	// The jail has a uid of its own.
	if err := os.Chmod(image, 0o444); err != nil {
		return nil, err
	}
	return os.Open(image)
}
