//! How much may be asked of a cloud at once, so that one that is slow, or one tenant that is greedy,
//! holds up nobody else.
//!
//! A request queues in its credential's lane, and then in its endpoint's. A call that has been let in at
//! an endpoint always gets its turn. While a lane is backed up, calls that are new to it are sent
//! back to wait, which holds nothing.

mod pause;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use pause::Pause;
use prometheus_client::registry::Registry;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};
use url::{Origin, Url};

use crate::{Error, Kind, Result, http::Route, metrics::Metrics};

/// A lane is backed up if [`BACKLOG`] of its requests have been unanswered for this long. At an endpoint they
/// must be of as many credentials, so that one tenant's trouble shuts no other out.
pub const OVERDUE: Duration = Duration::from_secs(5);
const BACKLOG: usize = 16;
/// A longer `Retry-After` is handed to the caller, so that waiting holds no call.
pub const MAX_PAUSE: Duration = Duration::from_secs(2);

/// Of requests under way from this replica.
#[derive(Clone, Copy)]
pub struct Limits {
    pub per_credential: NonZeroUsize,
    pub per_endpoint: NonZeroUsize,
    /// Of all dry runs at one host. Planning a whole seed must not crowd out the work that is real.
    pub dry_runs: NonZeroUsize,
}

pub struct Budget {
    limits: Limits,
    lanes: Mutex<HashMap<(Origin, Share), Arc<Lane>>>,
    tickets: AtomicU64,
    pub metrics: Metrics,
}

/// One call's dealings with the budget.
pub struct Allowance {
    pub budget: Arc<Budget>,
    pub dry_run: bool,
    let_in: Mutex<HashSet<(Origin, &'static str)>>,
}

/// With the service's name, since many may live behind one host.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Share {
    DryRuns,
    Credential(&'static str, u64),
    Endpoint(&'static str),
}

struct Lane {
    share: Share,
    places: Arc<Semaphore>,
    /// Those that wait for a place or have one, the oldest first.
    requests: Mutex<BTreeSet<Ticket>>,
    /// What the cloud has asked for, with `Retry-After` or by throttling.
    pause: Mutex<Pause>,
}

/// When it came, its number, and its credential.
type Ticket = (Instant, u64, u64);

/// A request's place in one lane. Hold it until the reply is read.
pub struct Place {
    lane: Arc<Lane>,
    ticket: Ticket,
    permit: Option<OwnedSemaphorePermit>,
}

impl Budget {
    pub fn new(limits: Limits, metrics: &mut Registry) -> Arc<Self> {
        let (lanes, tickets) = Default::default();
        Arc::new(Self { limits, lanes, tickets, metrics: Metrics::register(metrics) })
    }

    /// Keeps every call with this credential away from the endpoint.
    pub fn keep_quiet(&self, url: &Url, route: &Route, delay: Duration) {
        let lane = self.lane(url, Share::Credential(route.service, route.credential));
        lane.pause.lock().extend(delay);
    }

    fn lane(&self, url: &Url, share: Share) -> Arc<Lane> {
        let mut lanes = self.lanes.lock();
        if lanes.len() == lanes.capacity() {
            lanes.retain(|_, lane| Arc::strong_count(lane) > 1 || !lane.pause.lock().is_over());
        }
        let limit = match share {
            Share::DryRuns => self.limits.dry_runs,
            Share::Credential(..) => self.limits.per_credential,
            Share::Endpoint(_) => self.limits.per_endpoint,
        };
        let new = || {
            let places = Arc::new(Semaphore::new(limit.get().min(Semaphore::MAX_PERMITS)));
            Arc::new(Lane { share, places, requests: Mutex::default(), pause: Pause::none().into() })
        };
        lanes.entry((url.origin(), share)).or_insert_with(new).clone()
    }
}

impl Allowance {
    pub fn new(budget: Arc<Budget>, dry_run: bool) -> Self {
        Self { budget, dry_run, let_in: Mutex::default() }
    }

    /// Waits for the request's turn, or says for how long the call should stay away.
    pub async fn turn(&self, url: &Url, route: &Route) -> Result<Vec<Place>> {
        let budget = &self.budget;
        let service = route.service;
        let own = budget.lane(url, Share::Credential(service, route.credential));
        let dry_runs = self.dry_run.then(|| budget.lane(url, Share::DryRuns));
        let lanes =
            Vec::from_iter(dry_runs.into_iter().chain([own.clone(), budget.lane(url, Share::Endpoint(service))]));

        let endpoint = (url.origin(), service);
        if !self.let_in.lock().contains(&endpoint) && lanes.iter().any(|lane| lane.is_backed_up()) {
            return Err(come_back(OVERDUE, format!("{service} is slow to answer, so no more is asked of it for now")));
        }
        self.let_in.lock().insert(endpoint);

        let mut places = Vec::new();
        for lane in lanes {
            let ticket = (Instant::now(), budget.tickets.fetch_add(1, Ordering::Relaxed), route.credential);
            lane.requests.lock().insert(ticket);
            let mut place = Place { lane, ticket, permit: None };
            place.permit = place.lane.places.clone().acquire_owned().await.ok();
            // After the queue, since the cloud may have spoken meanwhile, and before any shared place is taken.
            place.lane.wait_for_pause(service).await?;
            places.push(place);
        }
        Ok(places)
    }
}

impl Lane {
    fn is_backed_up(&self) -> bool {
        let requests = self.requests.lock();
        let overdue = requests.iter().take_while(|(since, ..)| since.elapsed() >= OVERDUE);
        let count = match self.share {
            Share::Endpoint(_) => overdue.map(|(.., credential)| credential).collect::<HashSet<_>>().len(),
            _ => overdue.take(BACKLOG).count(),
        };
        count >= BACKLOG
    }

    async fn wait_for_pause(&self, service: &str) -> Result<()> {
        let mut patience = MAX_PAUSE;
        loop {
            let rest = self.pause.lock().admit();
            if rest.is_zero() {
                return Ok(());
            }
            if rest > patience {
                return Err(come_back(rest, format!("{service} has asked for a pause")));
            }
            patience -= rest;
            tokio::time::sleep(rest).await;
        }
    }
}

/// Tells the credential's lane whether the cloud has throttled a request without saying for how long.
pub fn note_reply(places: &[Place], route: &Route, sent: Instant, is_throttled: bool) {
    for place in places.iter().filter(|place| matches!(place.lane.share, Share::Credential(..))) {
        let mut pause = place.lane.pause.lock();
        if is_throttled {
            pause.note_throttled(&route.operation, sent);
        } else {
            pause.note_served(&route.operation, sent);
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.lane.requests.lock().remove(&self.ticket);
    }
}

pub fn come_back(after: Duration, reason: impl ToString) -> Error {
    Error { retry_after: Some(after), ..Kind::Waiting.because(reason) }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn budget(per_credential: usize, per_endpoint: usize) -> Arc<Budget> {
        let [per_credential, per_endpoint] = [per_credential, per_endpoint].map(|it| it.try_into().unwrap());
        Budget::new(Limits { per_credential, per_endpoint, dry_runs: NonZeroUsize::MIN }, &mut Registry::default())
    }

    fn to(service: &'static str, credential: u64) -> (Url, Route) {
        ("https://cloud.example".parse().unwrap(), Route::new(service, "", credential))
    }

    /// `None` if it has to queue.
    fn ask(call: &Allowance, (url, route): (Url, Route)) -> Option<Result<Vec<Place>>> {
        tokio::task::unconstrained(call.turn(&url, &route)).now_or_never()
    }

    #[tokio::test(start_paused = true)]
    async fn a_greedy_credential_and_dry_runs_leave_room_for_others() {
        let budget = budget(2, 4);
        let [real, dry] = [false, true].map(|dry_run| Allowance::new(budget.clone(), dry_run));
        let greedy = [(); 3].map(|()| ask(&real, to("Neutron", 1)));
        let plans = [2, 3].map(|credential| ask(&dry, to("Neutron", credential)));
        let others = [4, 5].map(|credential| ask(&real, to("Neutron", credential)));
        let served = Vec::from_iter(greedy.iter().chain(&plans).chain(&others).map(Option::is_some));
        assert_eq!(served, [true, true, false, true, false, true, false]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_backed_up_endpoint_turns_new_calls_away_until_it_answers() {
        let budget = budget(64, 64);
        let [old, new] = [(); 2].map(|()| Allowance::new(budget.clone(), false));
        let mut unanswered = Vec::from_iter((0..BACKLOG as u64).map(|credential| ask(&old, to("Neutron", credential))));
        tokio::time::advance(OVERDUE).await;
        let is_served = |call, service| ask(call, to(service, 99)).unwrap().is_ok();
        assert!(!is_served(&new, "Neutron") && is_served(&new, "Nova") && is_served(&old, "Neutron"));
        unanswered.pop();
        assert!(is_served(&new, "Neutron"));
    }

    #[tokio::test(start_paused = true)]
    async fn one_tenants_slow_requests_turn_only_its_own_calls_away() {
        let budget = budget(64, 256);
        let call = || Allowance::new(budget.clone(), false);
        let _unanswered = [(); 64].map(|()| ask(&call(), to("Neutron", 1)));
        tokio::time::advance(OVERDUE).await;
        assert_eq!([1, 2].map(|credential| ask(&call(), to("Neutron", credential)).unwrap().is_ok()), [false, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_binds_all_calls_of_one_credential_and_outlives_them() {
        let budget = budget(1, 1);
        let (url, route) = to("Neutron", 0);
        budget.keep_quiet(&url, &route, Duration::from_secs(30));
        let call = Allowance::new(budget.clone(), false);
        assert!((1..1000).all(|credential| ask(&call, to("Neutron", credential)).unwrap().is_ok()));
        assert!(budget.lanes.lock().len() < 20);
        assert_eq!(call.turn(&url, &route).await.err().unwrap().retry_after, Some(Duration::from_secs(30)));
        tokio::time::advance(Duration::from_secs(29)).await;
        assert!(ask(&call, to("Neutron", 0)).is_none());
        assert!(call.turn(&url, &route).await.is_ok());
    }
}
