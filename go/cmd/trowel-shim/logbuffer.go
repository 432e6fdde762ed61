package main

import (
	"io"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// Lines that find this much waiting are dropped.
	logBufferBytes = 1 << 20
	// logFlushTime is how long the last lines may keep the process from exiting.
	logFlushTime = time.Second
)

// logBuffer passes the log on without ever waiting for whoever reads it. Each write is one whole line.
type logBuffer struct {
	droppedTotal prometheus.Counter
	// news has an element when there are lines to write, and is closed to end the writer. ended is closed by that.
	news, ended chan struct{}

	mu    sync.Mutex
	lines []byte
	// dropped is the count since the log last said so.
	dropped int
	// isEnding: the last lines say why the process ends, so they are kept even if the buffer is full.
	isEnding, isClosed bool
}

func newLogBuffer() *logBuffer {
	return &logBuffer{
		news: make(chan struct{}, 1), ended: make(chan struct{}),
		droppedTotal: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "trowel_log_lines_dropped_total",
			Help: "Log lines that were dropped because standard error was not read",
		}),
	}
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isClosed || (len(b.lines) >= logBufferBytes && !b.isEnding) {
		b.dropped++
		b.droppedTotal.Inc()
		return len(line), nil
	}
	b.lines = append(b.lines, line...)
	select {
	case b.news <- struct{}{}:
	default:
	}
	return len(line), nil
}

// drainInto writes until finish is called.
func (b *logBuffer) drainInto(out io.Writer, reportDropped func(lines int)) {
	defer close(b.ended)
	for range b.news {
		b.mu.Lock()
		lines, dropped := b.lines, b.dropped
		b.lines, b.dropped = nil, 0
		b.mu.Unlock()
		if dropped > 0 {
			reportDropped(dropped)
		}
		_, _ = out.Write(lines) // If the reader has gone, there is nobody left to tell.
	}
}

// finish logs the process's last words, and gives all that is left a moment to be read.
func (b *logBuffer) finish(lastWords func()) {
	b.mu.Lock()
	b.isEnding = true
	b.mu.Unlock()
	lastWords()
	b.mu.Lock()
	b.isClosed = true
	close(b.news)
	b.mu.Unlock()
	select {
	case <-b.ended:
	case <-time.After(logFlushTime):
	}
}
