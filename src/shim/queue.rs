//! Whose turn it is. An object runs once at a time, and one that waits holds only a timer.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use tokio::time::Instant;
use tokio_util::time::{DelayQueue, delay_queue};

/// A namespace and a name.
pub type Key = (String, String);

#[derive(Default)]
pub struct Queue {
    turns: HashMap<Key, Turn>,
    ready: VecDeque<Key>,
    timers: DelayQueue<Key>,
}

enum Turn {
    Ready,
    Running { woken: bool },
    Waiting(delay_queue::Key),
}

impl Queue {
    /// Runs the object as soon as possible, cutting any wait short.
    pub fn wake(&mut self, key: Key) {
        match self.turns.get_mut(&key) {
            Some(Turn::Ready) => return,
            Some(Turn::Running { woken }) => return *woken = true,
            Some(Turn::Waiting(timer)) => drop(self.timers.remove(timer)),
            None => {}
        }
        self.make_ready(key);
    }

    /// Runs the object within `delay`, unless it is running or about to.
    pub fn hasten(&mut self, key: Key, delay: Duration) {
        match self.turns.get(&key) {
            Some(Turn::Waiting(timer)) if self.timers.deadline(timer) > Instant::now() + delay => {
                self.timers.reset(timer, delay)
            }
            None => self.finish(key, Some(delay)),
            _ => {}
        }
    }

    pub fn is_running(&self, key: &Key) -> bool {
        matches!(self.turns.get(key), Some(Turn::Running { .. }))
    }

    pub fn start(&mut self) -> Option<Key> {
        let key = self.ready.pop_front()?;
        self.turns.insert(key.clone(), Turn::Running { woken: false });
        Some(key)
    }

    pub fn finish(&mut self, key: Key, again_after: Option<Duration>) {
        match (self.turns.remove(&key), again_after) {
            (Some(Turn::Running { woken: true }), _) => self.make_ready(key),
            (_, Some(delay)) => drop(self.turns.insert(key.clone(), Turn::Waiting(self.timers.insert(key, delay)))),
            (_, None) => {}
        }
    }

    /// Returns once a wait has ended. Safe to cancel.
    pub async fn tick(&mut self) {
        match std::future::poll_fn(|cx| self.timers.poll_expired(cx)).await {
            Some(expired) => self.make_ready(expired.into_inner()),
            None => std::future::pending().await,
        }
    }

    pub fn holds(&self, key: &Key) -> bool {
        self.turns.contains_key(key)
    }

    pub fn ready(&self) -> usize {
        self.ready.len()
    }

    fn make_ready(&mut self, key: Key) {
        self.turns.insert(key.clone(), Turn::Ready);
        self.ready.push_back(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key() -> Key {
        ("namespace".to_owned(), "name".to_owned())
    }

    #[tokio::test]
    async fn a_request_during_a_run_gives_one_more_run_afterwards() {
        let mut queue = Queue::default();
        queue.wake(key());
        queue.wake(key());
        assert_eq!((queue.start(), queue.start()), (Some(key()), None));
        queue.wake(key());
        assert_eq!(queue.start(), None);
        queue.finish(key(), Some(Duration::from_secs(300)));
        assert_eq!(queue.start(), Some(key()));
        queue.finish(key(), None);
        assert!(!queue.holds(&key()));
    }

    #[tokio::test]
    async fn a_wait_ends_with_its_timer_or_with_a_request() {
        let mut queue = Queue::default();
        queue.finish(key(), Some(Duration::from_millis(1)));
        assert_eq!(queue.start(), None);
        queue.tick().await;
        assert_eq!(queue.start(), Some(key()));

        queue.finish(key(), Some(Duration::from_secs(300)));
        queue.wake(key());
        assert_eq!((queue.start(), queue.timers.len()), (Some(key()), 0));
    }
}
