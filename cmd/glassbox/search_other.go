//go:build !linux

package main

func (*search) local(eventReader) (string, error) { return "", errNoRecords }
