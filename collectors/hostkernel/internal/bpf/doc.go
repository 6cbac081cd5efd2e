// Package bpf holds the watch's C source, the object compiled from it and the
// Go types generated from record.h. The object is committed, so a build needs no
// clang; it holds no path of the machine that compiled it.
package bpf

//go:generate go tool bpf2go -target bpfel -no-global-types -type sighting -type head -type mark -type call Watch watch.c -- -mcpu=v3 -Wall -Werror -fdebug-prefix-map=/usr/include=include
