//! The work queue. An object has one run at a time, and one that waits holds only a timer.
//!
//! New requests go before periodic ones. Within each, tenants take turns.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use serde_json::Value;
use tokio::time::Instant;
use tokio_util::time::{DelayQueue, delay_queue};
use tracing::Span;
use trowel_api::names;

/// Whatever is put off for this long comes back as a periodic pass.
const PERIODIC: Duration = Duration::from_secs(600);

/// Identifies an object among those of its kind. Keys sort by namespace first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn cluster_scoped(name: &str) -> Self {
        Self::new("", name)
    }

    pub fn of(object: &Value) -> Self {
        let (namespace, name) = names(object);
        Self::new(namespace, name)
    }
}

/// What decides an object's place in the queue.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Rank {
    /// Gardener's or Kubermatic's project.
    pub tenant: String,
    /// Nothing has changed, and the pass only comes round again.
    pub is_periodic: bool,
}

#[derive(Default)]
pub struct Queue {
    entries: HashMap<Key, Entry>,
    /// The objects that wait for a slot, each with the span that began when it was woken.
    ready: BTreeMap<Position, (Key, Span)>,
    /// The round that each tenant's next object joins. A tenant has one object in each.
    next_rounds: HashMap<Rank, u64>,
    arrivals: u64,
    timers: DelayQueue<Key>,
}

struct Entry {
    state: State,
    rank: Rank,
}

enum State {
    Ready(Position),
    Running { woken: bool },
    Waiting(delay_queue::Key),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    is_periodic: bool,
    round: u64,
    arrival: u64,
}

impl Queue {
    /// Runs the object as soon as possible, cutting any wait short. A periodic wake-up never demotes a new request.
    pub fn wake(&mut self, key: Key, mut rank: Rank) {
        if let Some(entry) = self.entries.get_mut(&key) {
            rank.is_periodic &= entry.rank.is_periodic;
            match &mut entry.state {
                State::Ready(_) if rank == entry.rank => return,
                State::Ready(position) => {
                    self.ready.remove(position);
                }
                State::Running { woken } => {
                    *woken = true;
                    entry.rank = rank;
                    return;
                }
                State::Waiting(timer) => {
                    self.timers.remove(timer);
                }
            }
        }
        self.make_ready(key, rank, "watch");
    }

    /// Runs the object within `delay`, unless it is running or about to.
    pub fn hasten(&mut self, key: Key, delay: Duration) {
        match self.entries.get(&key).map(|entry| &entry.state) {
            Some(State::Waiting(timer)) if self.timers.deadline(timer) > Instant::now() + delay => {
                self.timers.reset(timer, delay)
            }
            None => self.finish(key, Some(delay)),
            _ => {}
        }
    }

    pub fn is_running(&self, key: &Key) -> bool {
        self.entries.get(key).is_some_and(|entry| matches!(entry.state, State::Running { .. }))
    }

    pub fn start(&mut self) -> Option<(Key, Span)> {
        let (_, (key, span)) = self.ready.pop_first()?;
        if let Some(entry) = self.entries.get_mut(&key) {
            entry.state = State::Running { woken: false };
        }
        if self.ready.is_empty() {
            self.next_rounds.clear();
        }
        Some((key, span))
    }

    pub fn finish(&mut self, key: Key, again_after: Option<Duration>) {
        let (was_woken, mut rank) = match self.entries.remove(&key) {
            Some(entry) => (matches!(entry.state, State::Running { woken: true }), entry.rank),
            None => (false, Rank { is_periodic: true, ..Rank::default() }),
        };
        if was_woken {
            self.make_ready(key, rank, "watch");
        } else if let Some(delay) = again_after {
            rank.is_periodic |= delay >= PERIODIC;
            let timer = self.timers.insert(key.clone(), delay);
            self.entries.insert(key, Entry { state: State::Waiting(timer), rank });
        }
    }

    /// Returns once a wait has ended. Safe to cancel.
    pub async fn tick(&mut self) {
        let Some(expired) = std::future::poll_fn(|cx| self.timers.poll_expired(cx)).await else {
            return std::future::pending().await;
        };
        let rank = self.entries.remove(expired.get_ref()).map(|entry| entry.rank);
        self.make_ready(expired.into_inner(), rank.unwrap_or_default(), "timer");
    }

    pub fn holds(&self, key: &Key) -> bool {
        self.entries.contains_key(key)
    }

    pub fn ready(&self) -> usize {
        self.ready.len()
    }

    /// The round of the new or of the periodic objects that is next to run.
    fn current_round(&self, is_periodic: bool) -> u64 {
        match self.ready.range(Position { is_periodic, round: 0, arrival: 0 }..).next() {
            Some((first, _)) if first.is_periodic == is_periodic => first.round,
            _ => 0,
        }
    }

    fn make_ready(&mut self, key: Key, rank: Rank, cause: &'static str) {
        let is_periodic = rank.is_periodic;
        let current_round = self.current_round(is_periodic);
        let next_round = self.next_rounds.entry(rank.clone()).or_default();
        let position = Position { is_periodic, round: current_round.max(*next_round), arrival: self.arrivals };
        *next_round = position.round + 1;
        self.arrivals += 1;

        let span = tracing::trace_span!(parent: None, "event", cause, is_periodic, otel.kind = "consumer");
        self.ready.insert(position, (key.clone(), span));
        self.entries.insert(key, Entry { state: State::Ready(position), rank });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> Key {
        Key::cluster_scoped(name)
    }

    fn start(queue: &mut Queue) -> Option<String> {
        queue.start().map(|(key, _)| key.name)
    }

    /// A name begins with its tenant's letter.
    fn wake(queue: &mut Queue, names: &str, is_periodic: bool) {
        for name in names.split(' ') {
            queue.wake(key(name), Rank { tenant: name[..1].to_owned(), is_periodic });
        }
    }

    fn drain(queue: &mut Queue) -> String {
        Vec::from_iter(std::iter::from_fn(|| start(queue))).join(" ")
    }

    #[tokio::test]
    async fn a_request_during_a_run_gives_one_more_run_afterwards() {
        let mut queue = Queue::default();
        wake(&mut queue, "a a", false);
        assert_eq!(drain(&mut queue), "a");
        wake(&mut queue, "a", false);
        assert_eq!(drain(&mut queue), "");
        queue.finish(key("a"), Some(Duration::from_secs(300)));
        assert_eq!(drain(&mut queue), "a");
        queue.finish(key("a"), None);
        assert!(!queue.holds(&key("a")));
    }

    #[tokio::test]
    async fn a_wait_ends_with_its_timer_or_with_a_request() {
        let mut queue = Queue::default();
        queue.finish(key("a"), Some(Duration::from_millis(1)));
        assert_eq!(drain(&mut queue), "");
        queue.tick().await;
        assert_eq!(drain(&mut queue), "a");

        queue.finish(key("a"), Some(Duration::from_secs(300)));
        wake(&mut queue, "a", false);
        assert_eq!((drain(&mut queue).as_str(), queue.timers.len()), ("a", 0));
    }

    #[tokio::test]
    async fn new_requests_go_first_and_tenants_take_turns() {
        let mut queue = Queue::default();
        wake(&mut queue, "p1 p2 p3 q1", true);
        wake(&mut queue, "a1 a2 a3 a4 a5", false);
        assert_eq!([start(&mut queue).unwrap(), start(&mut queue).unwrap()], ["a1", "a2"]);
        wake(&mut queue, "b1 b2 p3", false);
        wake(&mut queue, "b1", true);
        assert_eq!(drain(&mut queue), "a3 b1 p3 a4 b2 a5 p1 q1 p2");
    }
}
