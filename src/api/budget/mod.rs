//! The memory budget of a process. Each call, or each run of a shim, has a [`Share`] of it, and reserves
//! the memory for what it is about to parse or build. If there is none, the call waits its turn.
//!
//! The amounts are estimates, from [`crate::footprint`]. The rules for whose turn it is are in `ledger`.

mod ledger;
mod size;

use std::{
    collections::HashMap,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
};

use ledger::{Holder, Ledger};
use parking_lot::Mutex;
pub use size::BudgetSize;
use tokio::sync::Notify;

tokio::task_local! {
    static CURRENT: Share;
}

#[derive(Clone)]
pub struct MemoryBudget(Arc<Pool>);

struct Pool {
    size: BudgetSize,
    per_call: usize,
    ledger: Mutex<Ledger>,
    holders: AtomicU64,
    waiting: AtomicUsize,
    /// Wakes the waiting reservations when memory is released or the queue moves.
    freed: Notify,
}

/// What one call holds. It is given back when the last clone is dropped.
///
/// The default belongs to no budget, and is granted everything. The command line works with that.
#[derive(Clone, Default)]
pub struct Share(Option<Arc<Account>>);

struct Account {
    pool: Arc<Pool>,
    holder: Holder,
    /// The bytes that are held until the call ends, by their purpose.
    kept: Mutex<HashMap<String, usize>>,
}

/// A part of a share that is given back when it is dropped.
pub struct Reservation {
    share: Share,
    bytes: usize,
}

/// A call needs more memory than one call may ever hold, so waiting would not help.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "it would take about {} MiB of memory, and a memory budget of {budget} allows {} MiB for one call",
    .needed.div_ceil(1 << 20), .allowed >> 20
)]
pub struct TooLarge {
    needed: usize,
    allowed: usize,
    budget: BudgetSize,
}

impl MemoryBudget {
    /// Nine sixteenths are for the largest call and five for all others. The rest is for the program
    /// itself, its connections and its tokens.
    pub fn new(size: BudgetSize) -> Self {
        let sixteenth = size.bytes() / 16;
        Self(Arc::new(Pool {
            size,
            per_call: 9 * sixteenth,
            ledger: Mutex::new(Ledger::new(5 * sixteenth)),
            holders: AtomicU64::new(0),
            waiting: AtomicUsize::new(0),
            freed: Notify::new(),
        }))
    }

    /// Returns an empty share for a new call.
    pub fn share(&self) -> Share {
        let holder = self.0.holders.fetch_add(1, Ordering::Relaxed);
        Share(Some(Arc::new(Account { pool: self.0.clone(), holder, kept: Mutex::default() })))
    }

    pub fn reserved_bytes(&self) -> usize {
        self.0.ledger.lock().total()
    }

    /// How many reservations wait for room.
    pub fn waiting(&self) -> usize {
        self.0.waiting.load(Ordering::Relaxed)
    }
}

impl Share {
    /// The share of the call that this task works for.
    pub fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_default()
    }

    /// Makes this the [current](Self::current) share for the work.
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    /// Returns an empty reservation, which can then be resized.
    pub fn reservation(&self) -> Reservation {
        Reservation { share: self.clone(), bytes: 0 }
    }

    /// Holds this much until the call ends, in place of what was kept for the same purpose before.
    pub async fn keep(&self, purpose: &str, bytes: usize) -> Result<(), TooLarge> {
        let mut reservation = self.reservation();
        reservation.resize(bytes.saturating_sub(self.kept(purpose))).await?;
        reservation.keep(purpose, bytes);
        Ok(())
    }

    pub fn kept(&self, purpose: &str) -> usize {
        let Some(account) = &self.0 else { return 0 };
        account.kept.lock().get(purpose).copied().unwrap_or(0)
    }

    /// The most that one call may hold.
    pub fn limit(&self) -> usize {
        self.0.as_ref().map_or(usize::MAX, |account| account.pool.per_call)
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Resizes without waiting. If there is no room now, it returns `false` and the reservation stays as it was.
    pub fn try_resize(&mut self, bytes: usize) -> Result<bool, TooLarge> {
        if let Some(account) = &self.share.0 {
            if bytes <= self.bytes {
                account.release(self.bytes - bytes);
            } else if !account.try_take(bytes - self.bytes)? {
                return Ok(false);
            }
        }
        self.bytes = bytes;
        Ok(true)
    }

    /// Waits until there is room. Safe to cancel.
    pub async fn resize(&mut self, bytes: usize) -> Result<(), TooLarge> {
        if self.try_resize(bytes)? {
            return Ok(());
        }
        let Some(account) = self.share.0.clone() else { return Ok(()) };
        let _waiter = Waiter::new(&account, bytes - self.bytes);
        loop {
            let mut freed = pin!(account.pool.freed.notified());
            freed.as_mut().enable();
            if self.try_resize(bytes)? {
                return Ok(());
            }
            freed.await;
        }
    }

    /// Like [`Share::keep`], but out of this reservation, and so without waiting. The rest is given back.
    pub fn keep(mut self, purpose: &str, bytes: usize) {
        let Some(account) = &self.share.0 else { return };
        let mut kept = account.kept.lock();
        let available = self.bytes + kept.get(purpose).copied().unwrap_or(0);
        kept.insert(purpose.to_owned(), bytes.min(available));
        self.bytes = available.saturating_sub(bytes);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(account) = &self.share.0 {
            account.release(self.bytes);
        }
    }
}

impl Account {
    fn try_take(&self, more: usize) -> Result<bool, TooLarge> {
        let mut ledger = self.pool.ledger.lock();
        let needed = ledger.held_by(self.holder).saturating_add(more);
        if needed > self.pool.per_call {
            return Err(TooLarge { needed, allowed: self.pool.per_call, budget: self.pool.size });
        }
        if !ledger.may_grow(self.holder, needed) {
            return Ok(false);
        }
        ledger.set(self.holder, needed);
        Ok(true)
    }

    fn release(&self, bytes: usize) {
        if bytes == 0 {
            return;
        }
        let mut ledger = self.pool.ledger.lock();
        let rest = ledger.held_by(self.holder).saturating_sub(bytes);
        ledger.set(self.holder, rest);
        drop(ledger);
        self.pool.freed.notify_waiters();
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.release(usize::MAX);
    }
}

/// A reservation that waits: it is counted, and a large one has its place in the queue.
struct Waiter<'a> {
    account: &'a Account,
    is_queued: bool,
}

impl<'a> Waiter<'a> {
    fn new(account: &'a Account, more: usize) -> Self {
        account.pool.waiting.fetch_add(1, Ordering::Relaxed);
        let mut ledger = account.pool.ledger.lock();
        let is_queued = ledger.is_large(ledger.held_by(account.holder) + more);
        if is_queued {
            ledger.join_queue(account.holder);
        }
        Self { account, is_queued }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let pool = &self.account.pool;
        pool.waiting.fetch_sub(1, Ordering::Relaxed);
        if self.is_queued {
            pool.ledger.lock().leave_queue(self.account.holder);
            pool.freed.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    async fn until_waiting(budget: &MemoryBudget, count: usize) {
        while budget.waiting() != count {
            tokio::task::yield_now().await;
        }
    }

    #[tokio::test]
    async fn a_call_waits_until_another_has_ended_and_one_that_gives_up_blocks_nobody() {
        let budget = MemoryBudget::new(BudgetSize::default());
        let first = budget.share();
        first.keep("request", 200 * MIB).await.unwrap();
        let large = || {
            let share = budget.share();
            tokio::spawn(async move { share.keep("request", 200 * MIB).await })
        };
        let cancelled = large();
        until_waiting(&budget, 1).await;
        let remaining = large();
        until_waiting(&budget, 2).await;
        budget.share().keep("request", MIB).await.unwrap();

        cancelled.abort();
        drop(first);
        remaining.await.unwrap().unwrap();
        assert_eq!((budget.reserved_bytes(), budget.waiting()), (0, 0));
    }

    #[tokio::test]
    async fn what_is_kept_for_one_purpose_counts_once_and_too_much_is_refused() {
        let budget = MemoryBudget::new(BudgetSize::default());
        let share = budget.share();
        for mib in [200, 250, 100] {
            share.keep("object", mib * MIB).await.unwrap();
            assert_eq!(budget.reserved_bytes(), mib * MIB);
        }
        assert_eq!(
            share.keep("another", 200 * MIB).await.unwrap_err().to_string(),
            "it would take about 300 MiB of memory, and a memory budget of 512Mi allows 288 MiB for one call"
        );
    }
}
