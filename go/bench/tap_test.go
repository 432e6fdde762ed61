package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestTheTapTellsWritesFromReads(t *testing.T) {
	cloud := httptest.NewServer(http.NotFoundHandler())
	defer cloud.Close()
	tap := startTap(cloud.URL)
	defer tap.Close()
	for _, body := range []string{"Action=DescribeVpcs", "RoleName=a&Action=GetRole", "Action=CreateTags&Tag.1.Key=Get"} {
		check(must(http.Post(tap.URL, "application/x-www-form-urlencoded", strings.NewReader(body))).Body.Close())
	}
	if seen := tap.take(); len(seen) != 3 || writes(seen) != 1 || roundTrips(seen) != 3 || len(tap.take()) != 0 {
		t.Errorf("it has seen %v", seen)
	}
}

func TestRequestsThatOverlapAreOneRoundTrip(t *testing.T) {
	var seen []exchange
	for _, seconds := range [][2]int64{{0, 30}, {1, 10}, {2, 12}, {11, 21}, {13, 23}} {
		seen = append(seen, exchange{began: time.Unix(seconds[0], 0), ended: time.Unix(seconds[1], 0)})
	}
	if got := roundTrips(seen); got != 2 {
		t.Errorf("they are %d", got)
	}
}
