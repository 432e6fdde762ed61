//! Who holds how much of the memory, and who may have more now.
//!
//! A call learns its size step by step, so it asks for more while it holds some. Calls that all did so
//! could wait for one another for ever. Therefore room for one call of the largest size is set aside, and
//! is always that of whichever call holds the most. That call never waits. When it has ended, the next
//! largest takes its place. All others share the common part.

use std::collections::{BTreeSet, HashMap};

/// Identifies a call.
pub type Holder = u64;

pub struct Ledger {
    /// What all calls but the largest may hold together.
    common: usize,
    held: HashMap<Holder, usize>,
    by_size: BTreeSet<(usize, Holder)>,
    total: usize,
    /// The calls that wait to become large, in the order in which they came. One may wait several times.
    queue: Vec<Holder>,
}

impl Ledger {
    pub fn new(common: usize) -> Self {
        Self { common, held: HashMap::new(), by_size: BTreeSet::new(), total: 0, queue: Vec::new() }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    pub fn held_by(&self, holder: Holder) -> usize {
        self.held.get(&holder).copied().unwrap_or(0)
    }

    /// Large calls are served strictly in order, or the larger of them might never find room. Others may overtake.
    pub fn is_large(&self, bytes: usize) -> bool {
        bytes > self.common / 8
    }

    /// Whether this call may now hold `to` bytes in all.
    pub fn may_grow(&self, holder: Holder, to: usize) -> bool {
        let held = self.held_by(holder);
        let largest = self.by_size.last().map_or(0, |(bytes, _)| *bytes);
        if held > 0 && held == largest {
            return true;
        }
        let becomes_large = self.is_large(to) && !self.is_large(held);
        if becomes_large && self.queue.first().is_some_and(|first| *first != holder) {
            return false;
        }
        // The more a call takes of the common part, the more it must leave for smaller ones.
        let taken = to.min(largest);
        let mut to_leave = taken.saturating_mul(4).min(self.common / 2);
        if held == 0 {
            // Calls that have begun must find room to end, or under load they would run one at a time.
            to_leave = to_leave.max(self.common / 4);
        } else if to <= self.common / 64 {
            to_leave = 0;
        }
        let in_common = self.total - held + to - to.max(largest);
        in_common + to_leave <= self.common
    }

    pub fn set(&mut self, holder: Holder, bytes: usize) {
        if let Some(before) = self.held.remove(&holder) {
            self.by_size.remove(&(before, holder));
            self.total -= before;
        }
        if bytes > 0 {
            self.held.insert(holder, bytes);
            self.by_size.insert((bytes, holder));
            self.total += bytes;
        }
    }

    pub fn join_queue(&mut self, holder: Holder) {
        self.queue.push(holder);
    }

    pub fn leave_queue(&mut self, holder: Holder) {
        if let Some(position) = self.queue.iter().rposition(|waiting| *waiting == holder) {
            self.queue.remove(position);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const COMMON: usize = 160;
    const PER_CALL: usize = 288;

    fn holding(sizes: &[usize]) -> Ledger {
        let mut ledger = Ledger::new(COMMON);
        for (holder, bytes) in (0..).zip(sizes) {
            ledger.set(holder, *bytes);
        }
        ledger
    }

    #[test]
    fn small_calls_overtake_large_ones_that_wait() {
        let mut ledger = holding(&[PER_CALL, COMMON / 2]);
        assert!(!ledger.may_grow(10, 30));
        ledger.join_queue(10);
        assert!(ledger.may_grow(11, 1));
    }

    #[test]
    fn new_calls_leave_room_for_those_that_have_begun() {
        let mut ledger = holding(&[PER_CALL]);
        let mut begun = 1;
        while ledger.may_grow(begun, 1) {
            ledger.set(begun, 1);
            begun += 1;
        }
        for holder in 1..=COMMON as u64 / 4 {
            assert!(ledger.may_grow(holder, 2), "call {holder} of {begun}");
            ledger.set(holder, 2);
        }
    }

    #[test]
    fn a_large_call_that_would_fit_does_not_overtake_a_larger_one() {
        let mut ledger = holding(&[100]);
        assert!(!ledger.may_grow(10, PER_CALL) && ledger.may_grow(11, 30));
        ledger.join_queue(10);
        assert!(!ledger.may_grow(11, 30));
        ledger.set(0, 0);
        assert!(ledger.may_grow(10, PER_CALL));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// Each call goes through its sizes, up and down, and then ends.
        #[test]
        fn every_call_ends_and_the_budget_is_never_passed(
            mut calls in prop::collection::vec(prop::collection::vec(prop_oneof![1..9usize, 1..=PER_CALL], 0..5), 1..30),
        ) {
            let mut ledger = Ledger::new(COMMON);
            let mut queued = BTreeSet::new();
            for sizes in &mut calls { sizes.insert(0, 0); }
            while calls.iter().any(|sizes| !sizes.is_empty()) {
                let mut has_moved = false;
                for (holder, sizes) in (0..).zip(&mut calls) {
                    let Some(&next) = sizes.last() else { continue };
                    if next <= ledger.held_by(holder) || ledger.may_grow(holder, next) {
                        ledger.set(holder, next);
                        ledger.leave_queue(holder);
                        queued.remove(&holder);
                        sizes.pop();
                        has_moved = true;
                    } else if ledger.is_large(next) && queued.insert(holder) {
                        ledger.join_queue(holder);
                    }
                    prop_assert!(ledger.total() <= COMMON + PER_CALL);
                }
                prop_assert!(has_moved, "all calls wait");
            }
            prop_assert_eq!(ledger.total(), 0);
        }
    }
}
