package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// budgetSize is a memory budget in bytes. As a flag it has the notation of a pod's memory limit.
type budgetSize int64

func (s *budgetSize) String() string { return fmt.Sprintf("%dMi", *s>>20) }
func (s *budgetSize) Type() string   { return "SIZE" }

func (s *budgetSize) Set(text string) error {
	for unit, bytes := range map[string]int64{"Mi": 1 << 20, "Gi": 1 << 30} {
		digits, hasUnit := strings.CutSuffix(text, unit)
		number, err := strconv.ParseInt(digits, 10, 32)
		if size := number * bytes; hasUnit && err == nil && size >= 256<<20 && size <= 1<<40 {
			*s = budgetSize(size)
			return nil
		}
	}
	return errors.New("must be a size such as 512Mi or 2Gi, from 256Mi to 1024Gi")
}
