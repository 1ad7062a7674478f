package exampleenv

import (
	"context"
	"fmt"
	"io"
	"os"
	"testing"
)

// exampleT is the part of [testing.TB] that testenv and the test kit use.
type exampleT struct {
	testing.TB // nil: only package testing can implement the whole interface

	ctx      context.Context
	cancel   context.CancelFunc
	cleanups []func()
}

func newExampleT() *exampleT {
	ctx, cancel := context.WithCancel(context.Background())
	return &exampleT{ctx: ctx, cancel: cancel}
}

func (t *exampleT) Context() context.Context { return t.ctx }
func (t *exampleT) Cleanup(cleanup func())   { t.cleanups = append(t.cleanups, cleanup) }
func (t *exampleT) Helper()                  {}
func (t *exampleT) Name() string             { return "Example" }
func (t *exampleT) Output() io.Writer        { return os.Stderr }

func (t *exampleT) Errorf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *exampleT) Fatalf(format string, args ...any) { t.Errorf(format, args...) }

// close ends the context, and then runs every cleanup, last first, even if one panics.
func (t *exampleT) close() {
	for _, cleanup := range t.cleanups {
		defer cleanup()
	}
	t.cancel()
}

// closeOnPanic covers the set-up that runs before an example can defer Close.
func (t *exampleT) closeOnPanic(setUp func()) {
	defer func() {
		if cause := recover(); cause != nil {
			t.close()
			panic(cause)
		}
	}()
	setUp()
}
