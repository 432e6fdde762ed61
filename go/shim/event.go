package shim

import (
	"context"
	"log/slog"
	"time"

	"trowel.test/go/internal/text"
)

type eventType string

const (
	normal  eventType = "Normal"
	warning eventType = "Warning"
)

// event is a line in the log too. client-go's recorder is not used, since it needs the right to patch events.
func (w writer) event(ctx context.Context, kind eventType, reason, message string) {
	message = text.Printable(message, 1000)
	w.Seed.Log.Log(ctx, map[eventType]slog.Level{normal: slog.LevelInfo, warning: slog.LevelWarn}[kind], message)

	now := time.Now().UTC().Format(time.RFC3339)
	err := w.Seed.Create(ctx, fields{
		"apiVersion": "v1", "kind": "Event",
		"metadata": fields{"namespace": w.chosen.Namespace, "generateName": w.chosen.Name + "-"},
		"involvedObject": fields{
			"apiVersion": w.Object.GetAPIVersion(), "kind": w.Object.GetKind(),
			"namespace": w.chosen.Namespace, "name": w.chosen.Name, "uid": w.chosen.UID,
		},
		"type": kind, "reason": reason, "action": "Reconciling", "message": message,
		"source":         fields{"component": "trowel"},
		"firstTimestamp": now, "lastTimestamp": now, "count": 1,
	})
	if err != nil {
		w.Seed.Log.Warn(err.Error())
	}
}
