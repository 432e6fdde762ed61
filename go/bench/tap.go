package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"sync"
	"time"
)

// tap is a proxy that notes each request to the simulated AWS. The sandbox's own metric has only their number.
type tap struct {
	*httptest.Server
	mutex sync.Mutex
	seen  []exchange
}

type exchange struct {
	began, ended time.Time
	isWrite      bool
}

var readingAction = regexp.MustCompile(`(^|&)Action=(Describe|Get|List|Simulate)`)

func startTap(address string) *tap {
	t := &tap{}
	t.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		began, body := time.Now(), must(io.ReadAll(request.Body))
		request.Body = io.NopCloser(bytes.NewReader(body))
		// This proxy keeps the Host header, which the signature covers.
		proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(address)))
		// Noted before the caller has the reply, so that its next request cannot seem to begin earlier.
		proxy.ModifyResponse = func(*http.Response) error {
			t.mutex.Lock()
			defer t.mutex.Unlock()
			t.seen = append(t.seen, exchange{began, time.Now(), request.Method != http.MethodGet && !readingAction.Match(body)})
			return nil
		}
		proxy.ServeHTTP(w, request)
	}))
	return t
}

// take returns what has been seen since the last call.
func (t *tap) take() (seen []exchange) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	seen, t.seen = t.seen, nil
	return seen
}

func writes(seen []exchange) (count int) {
	for _, it := range seen {
		if it.isWrite {
			count++
		}
	}
	return count
}

// roundTrips is the length of the longest series in which each request began after the one before was answered.
func roundTrips(seen []exchange) (count int) {
	var answered time.Time
	// Whichever ends first leaves the most room for others.
	for _, it := range slices.SortedFunc(slices.Values(seen), func(a, b exchange) int { return a.ended.Compare(b.ended) }) {
		if !it.began.Before(answered) {
			count, answered = count+1, it.ended
		}
	}
	return count
}
