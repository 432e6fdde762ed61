package budget

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

func TestASmallRunOvertakesALargeOneThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := New(512 * mib)
		first, endFirst := budget.Begin(t.Context())
		second, _ := budget.Begin(t.Context())
		small, _ := budget.Begin(t.Context())
		if !ShareOf(first).TryKeep("a", 200*mib) || ShareOf(second).TryKeep("a", 200*mib) {
			t.Fatal("exactly one of two large runs should fit")
		}
		granted := make(chan error, 1)
		go func() { granted <- ShareOf(second).Keep(second, "a", 200*mib) }()
		synctest.Wait()
		if !ShareOf(small).TryKeep("a", mib) || len(granted) > 0 {
			t.Error("the small run should fit while the large one waits")
		}
		endFirst()
		if err := <-granted; err != nil {
			t.Error(err)
		}
	})
}

// synctest fails the test if all runs wait for one another.
func TestRunsThatGrowStepByStepAllEndWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := New(512 * mib)
		var runs sync.WaitGroup
		for seed := range uint64(100) {
			runs.Go(func() {
				random := rand.New(rand.NewPCG(seed, 1))
				ctx, end := budget.Begin(t.Context())
				defer end()
				for step := range 4 {
					if err := ShareOf(ctx).Keep(ctx, strconv.Itoa(step), mib<<random.IntN(9)); err != nil {
						t.Error(err)
					}
					budget.mu.Lock()
					var total int64
					for _, bytes := range budget.held {
						total += bytes
					}
					budget.mu.Unlock()
					if total > budget.perRun+budget.common {
						t.Errorf("the runs hold %d MiB", total/mib)
					}
					time.Sleep(time.Second)
				}
			})
		}
		runs.Wait()
	})
}

func TestOnlyWhatIsOutsideStringsSwells(t *testing.T) {
	const text = `{"a":"\"{[,"}`
	if got := Footprint([]byte(text)); got != int64(len(text))+objectBytes {
		t.Errorf("got %d", got)
	}
}
