package main

import (
	"encoding/json"
	"encoding/xml"
	"strings"
	"testing"
)

func TestACellHasTheMedianAndTheSpread(t *testing.T) {
	for want, samples := range map[string][]float64{
		"": nil, "6": {6, 6.001}, "2 (1–30.1)": {30.12, 1, 2}, "0.25 (0.1–0.4)": {0.4, 0.1}, "1235": {1234.6},
	} {
		if got := cell(samples); got != want {
			t.Errorf("%v gives %q, not %q", samples, got, want)
		}
	}
}

func TestThePlotShowsOnlyItsRowsAndToScale(t *testing.T) {
	var r report
	r.add(trowel, row{"a <b>", "s", true}, 1)
	r.add(peerTuned, row{"a <b>", "s", true}, 4)
	r.add(trowel, row{"hidden", "", false}, 1)
	plot := r.plot("v1")
	if err := xml.Unmarshal([]byte(plot), new(struct{})); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(plot, `width="100.0"`) || !strings.Contains(plot, `width="400.0"`) || strings.Contains(plot, "hidden") {
		t.Error(plot)
	}
}

func TestAClusterHasARealisticSize(t *testing.T) {
	for name := range providers {
		s := shoot{Provider: name, Name: "shoot--p--c", Project: "p", Region: "r", Keystone: "http://127.0.0.1:1"}
		if size := len(must(json.Marshal(s.manifests().Cluster))); size < 40_000 {
			t.Errorf("on %s it is %d bytes", name, size)
		}
	}
}
