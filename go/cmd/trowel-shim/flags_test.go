package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestAFlagWinsOverItsVariable(t *testing.T) {
	variables := map[string]string{"TROWEL_SERVICE": "a:1,b:1", "TROWEL_SETTLE_SECONDS": "1"}
	s, err := parse([]string{"--settle-seconds", "2"}, func(name string) string { return variables[name] })
	if err != nil || len(s.service) != 2 || s.settleSeconds != 2 {
		t.Errorf("got %+v and the error %v", s, err)
	}
}

func TestABadValueIsRefusedByItsFlagsName(t *testing.T) {
	for _, argument := range []string{
		"--disable-controllers=worker,infrastructure", "--extension-classes=shot", "--log-level=loud",
		"--worker-max-concurrent-reconciles=0", "--leader-election-id=a/b", "--drift-interval=1h",
		"--memory-budget=512", "--memory-budget=1Mi",
	} {
		_, err := parse([]string{"--service=a:1", argument}, func(string) string { return "" })
		if name, _, _ := strings.Cut(argument, "="); !strings.Contains(fmt.Sprint(err), name) {
			t.Errorf("%s: got the error %v", argument, err)
		}
	}
}
