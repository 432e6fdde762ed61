package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	controllerlog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"trowel.test/go/internal/text"
)

const maxLine = 8000

// startLogging also returns what must be called before the process exits, with the error that ends it, if any.
func startLogging(format string, level slog.Level) (log *slog.Logger, finish func(error)) {
	buffer := newLogBuffer()
	metrics.Registry.MustRegister(buffer.droppedTotal)
	var out io.Writer = buffer
	// A file needs no reader, and written directly it has every line even if the process is killed.
	if info, err := os.Stderr.Stat(); err == nil && info.Mode().IsRegular() {
		out = os.Stderr
	}
	handler := func(level slog.Level) slog.Handler {
		if format == "json" {
			return slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level})
		}
		return lines{out: out, level: level}
	}
	// Libraries say only errors at every level: at theirs, they log what goes over the wire.
	libraries := logr.FromSlogHandler(handler(slog.LevelError))
	klog.SetLogger(libraries)
	controllerlog.SetLogger(libraries)

	log = slog.New(handler(level))
	go buffer.drainInto(os.Stderr, func(dropped int) {
		log.Warn(fmt.Sprintf("dropped %d log lines, because standard error was not read", dropped))
	})
	return log, func(err error) {
		buffer.finish(func() {
			if err != nil {
				log.Error(err.Error())
			}
		})
	}
}

// lines are laid out as the Rust shim's are: time, level, object, and the message without quotes.
type lines struct {
	out    io.Writer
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
	_, err := fmt.Fprintf(l.out, "%s %5s %s\n", stamp, record.Level, text.Printable(line, maxLine))
	return err
}
