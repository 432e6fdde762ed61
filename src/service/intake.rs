//! Reads each request within the memory budget, before tonic decodes it.
//!
//! A request gives its length first, and waits unread until there is room for its bytes. Then it is
//! measured, and waits until there is room for its objects. The call keeps that share until its reply is sent.

use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use http_body_util::{BodyExt, Full};
use tokio::sync::Semaphore;
use tonic::{Status, body::Body, codegen::http};
use tower::{Service, ServiceExt};
use trowel_api::{
    MAX_MESSAGE_BYTES,
    budget::{MemoryBudget, Reservation, Share, TooLarge},
    request_footprint,
};

/// How much of a request a caller may send before it is read.
pub const STREAM_WINDOW_BYTES: u32 = 128 << 10;
/// As large as HTTP/2 allows, so that requests that wait unread hold up no other on their connection.
pub const CONNECTION_WINDOW_BYTES: u32 = u32::MAX >> 1;
/// Requests that wait unread take memory outside the budget, so their number is limited.
const MAX_WAITING_UNREAD: usize = 128;
/// The purpose under which a call keeps the memory for its request.
const REQUEST: &str = "request";
/// The memory for a call's task, its stream and its requests to a cloud.
const CALL_BYTES: usize = 64 << 10;
/// gRPC's prefix: whether the message is compressed, and its length.
const PREFIX_BYTES: usize = 5;

#[derive(Clone)]
pub struct Intake {
    budget: MemoryBudget,
    waiting_slots: Arc<Semaphore>,
}

#[derive(Clone)]
pub struct Budgeted<S> {
    intake: Intake,
    inner: S,
}

/// Once a call is checked: replaces the memory for decoding it with that for its work.
pub async fn reserve_for_work(bytes: usize) -> Result<(), Status> {
    Share::current().keep(REQUEST, CALL_BYTES.saturating_add(bytes)).await.map_err(too_large)
}

fn too_large(error: TooLarge) -> Status {
    Status::out_of_range(format!("the request is too large for the service: {error} (memoryBudget)"))
}

impl Intake {
    pub fn new(budget: MemoryBudget) -> Self {
        Self { budget, waiting_slots: Arc::new(Semaphore::new(MAX_WAITING_UNREAD)) }
    }

    /// Returns the request's message with its prefix. What is cut short, compressed or too long is left for tonic to refuse.
    async fn read(&self, path: &str, mut body: Body, share: &Share) -> Result<Vec<u8>, Status> {
        let mut bytes = Vec::new();
        read_until(&mut body, &mut bytes, PREFIX_BYTES).await?;
        let Some([0, length @ ..]) = bytes.first_chunk::<PREFIX_BYTES>() else { return Ok(bytes) };
        let length = u32::from_be_bytes(*length) as usize;
        if length > MAX_MESSAGE_BYTES {
            return Ok(bytes);
        }

        let mut reservation = share.reservation();
        self.wait_unread(&mut reservation, CALL_BYTES + length).await?;
        let end = PREFIX_BYTES + length;
        bytes.reserve_exact(end.saturating_sub(bytes.len()));
        read_until(&mut body, &mut bytes, end).await?;
        bytes.truncate(end);

        // tonic makes a copy of the bytes.
        let needed = CALL_BYTES + 2 * length + request_footprint(path, &bytes[PREFIX_BYTES..])?;
        reservation.resize(needed).await.map_err(too_large)?;
        reservation.keep(REQUEST, needed);
        Ok(bytes)
    }

    async fn wait_unread(&self, reservation: &mut Reservation, bytes: usize) -> Result<(), Status> {
        if reservation.try_resize(bytes).map_err(too_large)? {
            return Ok(());
        }
        let Ok(_slot) = self.waiting_slots.try_acquire() else {
            return Err(Status::resource_exhausted("too many calls wait for this replica's memory (memoryBudget)"));
        };
        reservation.resize(bytes).await.map_err(too_large)
    }
}

/// Reads until there are at least `length` bytes, or the body has ended.
async fn read_until(body: &mut Body, bytes: &mut Vec<u8>, length: usize) -> Result<(), Status> {
    while bytes.len() < length
        && let Some(frame) = body.frame().await
    {
        if let Some(data) = frame?.data_ref() {
            bytes.extend_from_slice(data);
        }
    }
    Ok(())
}

impl<S> tower::Layer<S> for Intake {
    type Service = Budgeted<S>;

    fn layer(&self, inner: S) -> Budgeted<S> {
        Budgeted { intake: self.clone(), inner }
    }
}

impl<S> Service<http::Request<Body>> for Budgeted<S>
where
    S: Service<http::Request<Body>, Response = http::Response<Body>, Error = Infallible> + Clone + Send + 'static,
    S::Future: Send,
{
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let Self { intake, inner } = self.clone();
        // Health checks and reflection must answer however full the replica is.
        if !request.uri().path().starts_with("/trowel.v1.") {
            return Box::pin(inner.oneshot(request));
        }
        Box::pin(async move {
            let share = intake.budget.share();
            let (head, body) = request.into_parts();
            let bytes = match intake.read(head.uri.path(), body, &share).await {
                Ok(bytes) => bytes,
                Err(status) => return Ok(status.into_http()),
            };
            let request = http::Request::from_parts(head, Body::new(Full::from(bytes)));
            let response = share.clone().scope(inner.oneshot(request)).await?;
            // The outcome takes memory until it has been sent, so the reply's body holds on to the share.
            Ok(response.map(|body| {
                Body::new(body.map_err(move |status| {
                    let _held = &share;
                    status
                }))
            }))
        })
    }
}
