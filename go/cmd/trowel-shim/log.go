package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	controllerlog "sigs.k8s.io/controller-runtime/pkg/log"

	"trowel.test/go/internal/text"
)

const maxLine = 8000

func startLogging(format string, level slog.Level) *slog.Logger {
	handler := func(level slog.Level) slog.Handler {
		if format == "json" {
			return slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})
		}
		return lines{level: level}
	}
	// Libraries say only errors at every level: at theirs, they log what goes over the wire.
	libraries := logr.FromSlogHandler(handler(slog.LevelError))
	klog.SetLogger(libraries)
	controllerlog.SetLogger(libraries)
	return slog.New(handler(level))
}

// lines are laid out as the Rust shim's are: time, level, object, and the message without quotes.
type lines struct {
	level  slog.Level
	prefix string
}

func (l lines) Enabled(_ context.Context, level slog.Level) bool { return level >= l.level }
func (l lines) WithGroup(string) slog.Handler                    { return l }

func (l lines) WithAttrs(attributes []slog.Attr) slog.Handler {
	for _, attribute := range attributes {
		l.prefix += attribute.String() + " "
	}
	return l
}

func (l lines) Handle(_ context.Context, record slog.Record) error {
	line := l.prefix + record.Message
	for attribute := range record.Attrs {
		line += " " + attribute.String()
	}
	stamp := record.Time.UTC().Format("2006-01-02T15:04:05.000000Z")
	_, err := fmt.Fprintf(os.Stderr, "%s %5s %s\n", stamp, record.Level, text.Printable(line, maxLine))
	return err
}
