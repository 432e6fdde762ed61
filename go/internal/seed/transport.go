package seed

import (
	"bytes"
	"context"
	"io"
	"net/http"

	"trowel.test/go/internal/budget"
)

// copies are what a run holds of what it has read: the object, the message with it, and a write's reply.
const copies = 3

// measuring comes between the API server's reply to a read and its parsing. It applies the request's filter, and
// takes the memory for the rest out of the run's share.
type measuring struct{ next http.RoundTripper }

// noRoom says that a reply was dropped unparsed. It can be read again once the share has grown by this much.
type noRoom struct {
	purpose string
	bytes   int64
}

func (noRoom) Error() string { return "the memory budget has no room for the reply" }

type filterKey struct{}

// GetFiltered is like Get, but parses only what the filter keeps.
func (s Seed) GetFiltered(ctx context.Context, filter *FieldFilter, place Place) (*Object, error) {
	return s.Get(context.WithValue(ctx, filterKey{}, filter), place)
}

func (m measuring) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := m.next.RoundTrip(request)
	if err != nil || request.Method != http.MethodGet || response.StatusCode != http.StatusOK {
		return response, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if filter, has := request.Context().Value(filterKey{}).(*FieldFilter); has && err == nil {
		text, err = filter.apply(text)
	}
	if err != nil {
		return nil, err
	}
	needed := noRoom{request.URL.RequestURI(), copies * budget.Footprint(text)}
	if !budget.ShareOf(request.Context()).TryKeep(needed.purpose, needed.bytes) {
		return nil, needed
	}
	measured := *response
	measured.Body = io.NopCloser(bytes.NewReader(text))
	measured.ContentLength = int64(len(text))
	return &measured, nil
}
