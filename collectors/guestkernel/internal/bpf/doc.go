// Package bpf holds the sensor's C source, the object compiled from it and the
// Go types generated from record.h. The object is committed, so a build needs no
// clang; it holds no path of the machine that compiled it.
package bpf

//go:generate go tool bpf2go -target bpfel -no-global-types -type size -type record_type -type via -type guarded -type limit -type name_flag -type head -type name -type digest -type heartbeat_record -type value_record -type exec_record -type file_record -type socket_record -type guard_record -type limit_record -type control_block Sensor sensor.c -- -mcpu=v3 -Wall -Werror -fdebug-prefix-map=/usr/include=include
