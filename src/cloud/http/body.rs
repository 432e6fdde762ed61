//! Reading the body of a cloud's reply, within the limits and the call's share of the memory.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use reqwest::{Request, Response};
use trowel_api::{
    FieldFilter,
    budget::{Reservation, Share, TooLarge},
    footprint, json,
};

use crate::{Error, Kind, budget::retry_later, intent::Intent};

const MAX_BYTES: usize = 16 << 20;
/// The wait holds a place at the endpoint, and perhaps a login that other calls need, so it must end.
const LONGEST_WAIT_FOR_MEMORY: Duration = Duration::from_secs(20);
/// The delay before a read is repeated that found no free memory.
const RETRY_READ_AFTER: Duration = Duration::from_secs(5);
/// The delay after any other reply that was left unread.
const RETRY_UNREAD_AFTER: Duration = Duration::from_secs(30);
/// A reply that is not JSON is assumed to take this many times its length in memory once it is parsed.
const XML_MEMORY_FACTOR: usize = 4;

/// Why a reply was left unread.
pub enum Unread {
    OverTheLimits,
    TooLarge(TooLarge),
    NoMemory,
}

/// The key under which the memory for this request's reply is reserved. Repeating a request reserves no more.
pub fn purpose(request: &Request) -> String {
    let mut hasher = DefaultHasher::new();
    (request.url(), request.body().and_then(|body| body.as_bytes())).hash(&mut hasher);
    format!("reply {:x}", hasher.finish())
}

/// Reads the body. The memory for parsing it stays reserved until the call ends, since a pass keeps what it has found.
pub async fn read(response: &mut Response, purpose: &str) -> reqwest::Result<Result<Vec<u8>, Unread>> {
    let share = Share::current();
    let mut reservation = share.reservation();
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        let length = bytes.len() + chunk.len();
        if length > MAX_BYTES {
            return Ok(Err(Unread::OverTheLimits));
        }
        // The vector grows by doubling.
        if let Err(unread) = wait_for(&mut reservation, 2 * length).await {
            return Ok(Err(unread));
        }
        bytes.extend_from_slice(&chunk);
    }
    if json::within_limits(&bytes).is_err() {
        return Ok(Err(Unread::OverTheLimits));
    }

    let parsed = footprint::of_text(&bytes, FieldFilter::All).unwrap_or_else(|_| XML_MEMORY_FACTOR * bytes.len());
    let needed = 2 * bytes.len() + parsed.saturating_sub(share.kept(purpose));
    if let Err(unread) = wait_for(&mut reservation, needed).await {
        return Ok(Err(unread));
    }
    reservation.keep(purpose, parsed.max(share.kept(purpose)));
    Ok(Ok(bytes))
}

async fn wait_for(reservation: &mut Reservation, bytes: usize) -> Result<(), Unread> {
    match tokio::time::timeout(LONGEST_WAIT_FOR_MEMORY, reservation.resize(bytes)).await {
        Ok(resized) => resized.map_err(Unread::TooLarge),
        Err(_) => Err(Unread::NoMemory),
    }
}

impl Unread {
    pub fn into_error(self, intent: Intent) -> Error {
        const NO_MEMORY: &str = "this replica has no memory free for the cloud's reply (memoryBudget)";
        let cause = match self {
            Self::NoMemory if intent == Intent::Read => return retry_later(RETRY_READ_AFTER, NO_MEMORY),
            Self::NoMemory => NO_MEMORY.to_owned(),
            Self::OverTheLimits => format!("the reply is over the limit of {MAX_BYTES} bytes, or too intricate"),
            Self::TooLarge(error) => format!("the reply is too large for the service: {error} (memoryBudget)"),
        };
        let error = Error { retry_after: Some(RETRY_UNREAD_AFTER), ..Kind::Unavailable.because(cause) };
        // The cloud may well have acted on a write whose reply nobody has read.
        if intent == Intent::Read { error } else { error.unsettled() }
    }
}
