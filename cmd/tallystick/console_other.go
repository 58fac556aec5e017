//go:build !unix

package main

func allowBackgroundRead() {}
