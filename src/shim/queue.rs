//! Whose turn it is. An object runs once at a time, and one that waits holds only a timer.
//!
//! New requests go before periodic ones. Within each, tenants take turns.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use tokio::time::Instant;
use tokio_util::time::{DelayQueue, delay_queue};
use tracing::Span;

/// Whatever is put off for this long comes back as a periodic pass.
const PERIODIC: Duration = Duration::from_secs(600);

/// A namespace and a name.
pub type Key = (String, String);

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Rank {
    /// Gardener's or Kubermatic's project.
    pub tenant: String,
    /// Nothing has changed, and the pass only comes round again.
    pub is_periodic: bool,
}

#[derive(Default)]
pub struct Queue {
    turns: HashMap<Key, (Turn, Rank)>,
    /// With the span that began when the object was woken.
    ready: BTreeMap<Position, (Key, Span)>,
    /// The round that each tenant's next object joins. A tenant has one object in each.
    next_rounds: HashMap<Rank, u64>,
    arrivals: u64,
    timers: DelayQueue<Key>,
}

enum Turn {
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
    /// Runs the object as soon as possible, cutting any wait short. A request that is new stays so.
    pub fn wake(&mut self, key: Key, mut rank: Rank) {
        let Some((turn, old)) = self.turns.get_mut(&key) else { return self.make_ready(key, rank, "watch") };
        rank.is_periodic &= old.is_periodic;
        match turn {
            Turn::Ready(_) if rank == *old => return,
            Turn::Ready(position) => drop(self.ready.remove(position)),
            Turn::Running { woken } => return (*woken, *old) = (true, rank),
            Turn::Waiting(timer) => drop(self.timers.remove(timer)),
        }
        self.make_ready(key, rank, "watch");
    }

    /// Runs the object within `delay`, unless it is running or about to.
    pub fn hasten(&mut self, key: Key, delay: Duration) {
        match self.turns.get(&key) {
            Some((Turn::Waiting(timer), _)) if self.timers.deadline(timer) > Instant::now() + delay => {
                self.timers.reset(timer, delay)
            }
            None => self.finish(key, Some(delay)),
            _ => {}
        }
    }

    pub fn is_running(&self, key: &Key) -> bool {
        matches!(self.turns.get(key), Some((Turn::Running { .. }, _)))
    }

    pub fn start(&mut self) -> Option<(Key, Span)> {
        let (_, (key, span)) = self.ready.pop_first()?;
        self.turns.entry(key.clone()).and_modify(|(turn, _)| *turn = Turn::Running { woken: false });
        if self.ready.is_empty() {
            self.next_rounds.clear();
        }
        Some((key, span))
    }

    pub fn finish(&mut self, key: Key, again_after: Option<Duration>) {
        let (turn, rank) = self.turns.remove(&key).unzip();
        let mut rank = rank.unwrap_or(Rank { is_periodic: true, ..Rank::default() });
        if let Some(Turn::Running { woken: true }) = turn {
            self.make_ready(key, rank, "watch");
        } else if let Some(delay) = again_after {
            rank.is_periodic |= delay >= PERIODIC;
            self.turns.insert(key.clone(), (Turn::Waiting(self.timers.insert(key, delay)), rank));
        }
    }

    /// Returns once a wait has ended. Safe to cancel.
    pub async fn tick(&mut self) {
        let Some(expired) = std::future::poll_fn(|cx| self.timers.poll_expired(cx)).await else {
            return std::future::pending().await;
        };
        let (_, rank) = self.turns.remove(expired.get_ref()).unzip();
        self.make_ready(expired.into_inner(), rank.unwrap_or_default(), "timer");
    }

    pub fn holds(&self, key: &Key) -> bool {
        self.turns.contains_key(key)
    }

    pub fn ready(&self) -> usize {
        self.ready.len()
    }

    fn make_ready(&mut self, key: Key, rank: Rank, cause: &'static str) {
        let Rank { is_periodic, .. } = rank;
        let first = self.ready.range(Position { is_periodic, round: 0, arrival: 0 }..).next();
        let current = first.filter(|(it, _)| it.is_periodic == is_periodic).map_or(0, |(it, _)| it.round);
        let next = self.next_rounds.entry(rank.clone()).or_default();
        let position = Position { is_periodic, round: current.max(*next), arrival: self.arrivals };
        (*next, self.arrivals) = (position.round + 1, self.arrivals + 1);

        let span = tracing::trace_span!(parent: None, "event", cause, is_periodic, otel.kind = "consumer");
        self.ready.insert(position, (key.clone(), span));
        self.turns.insert(key, (Turn::Ready(position), rank));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> Key {
        (String::new(), name.to_owned())
    }

    fn start(queue: &mut Queue) -> Option<String> {
        queue.start().map(|((_, name), _)| name)
    }

    /// A name begins with its tenant's letter.
    fn wake(queue: &mut Queue, names: &str, is_periodic: bool) {
        names.split(' ').for_each(|name| queue.wake(key(name), Rank { tenant: name[..1].to_owned(), is_periodic }));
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
