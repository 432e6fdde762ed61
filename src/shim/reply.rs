//! Reading the API server's replies within the memory budget.

use futures::AsyncReadExt;
use serde_json::Value;
use trowel_api::{
    FieldFilter,
    budget::{Reservation, Share, TooLarge},
    footprint,
};

use crate::kinds::Place;

/// A run holds each object three times: as it was read, decoded or trimmed, and in the message to the service.
pub const COPIES: usize = 3;
const CHUNK_BYTES: usize = 16 << 10;

/// What a request wants of its reply.
#[derive(Clone, Copy)]
pub enum Wanted {
    Nothing,
    /// One object, which the run goes on to hold.
    Object(FieldFilter),
    /// A page of a list, which is cut down and dropped at once.
    Page(FieldFilter),
}

/// A parsed reply. A page comes with the memory that it takes.
#[derive(Default)]
pub struct Reply {
    pub value: Value,
    pub _reservation: Option<Reservation>,
}

pub enum Received {
    Text(Vec<u8>),
    /// The budget has no room for this much now, so the reply was dropped.
    NoRoom(usize),
}

/// The name under which a run reserves memory for one object. Reading it again replaces it, and so takes no more.
pub fn purpose(place: Place<'_>) -> String {
    format!("{} {}/{}", place.kind.kind, place.namespace, place.name)
}

/// Reads the reply's text. With a `reservation`, it reads only as much as there is room for.
pub async fn receive(
    client: &kube::Client,
    request: http::Request<Vec<u8>>,
    mut reservation: Option<&mut Reservation>,
) -> kube::Result<Received> {
    let mut body = Box::pin(client.request_stream(request).await?);
    let mut text = Vec::new();
    loop {
        let length = text.len();
        // The text's vector grows by doubling.
        let needed = 2 * (length + CHUNK_BYTES);
        if let Some(reservation) = &mut reservation
            && reservation.bytes() < needed
            && !matches!(reservation.try_resize(needed), Ok(true))
        {
            return Ok(Received::NoRoom(needed));
        }
        text.resize(length + CHUNK_BYTES, 0);
        let read = body.read(&mut text[length..]).await.map_err(kube::Error::ReadEvents)?;
        text.truncate(length + read);
        if read == 0 {
            return Ok(Received::Text(text));
        }
    }
}

/// A reply that has been measured, and is yet to be parsed.
pub struct Measured {
    text: Vec<u8>,
    wanted: Wanted,
    purpose: String,
    parsed_bytes: usize,
}

impl Measured {
    pub fn new(text: Vec<u8>, wanted: Wanted, place: Place<'_>) -> serde_json::Result<Self> {
        let parsed_bytes = match wanted {
            Wanted::Nothing => 0,
            Wanted::Object(filter) | Wanted::Page(filter) => footprint::of_text(&text, filter)?,
        };
        Ok(Self { text, wanted, purpose: purpose(place), parsed_bytes })
    }

    /// What must be reserved before it is parsed.
    pub fn needed_bytes(&self) -> usize {
        let text = 2 * (self.text.len() + CHUNK_BYTES);
        match self.wanted {
            Wanted::Nothing => 0,
            Wanted::Object(_) => {
                text + (COPIES * self.parsed_bytes).saturating_sub(Share::current().kept(&self.purpose))
            }
            Wanted::Page(_) => text + self.parsed_bytes,
        }
    }

    pub fn parse(self, reservation: Reservation) -> serde_json::Result<Reply> {
        match self.wanted {
            Wanted::Nothing => Ok(Reply::default()),
            Wanted::Object(filter) => {
                let value = filter.parse_bytes(&self.text)?;
                let kept = Share::current().kept(&self.purpose).max(COPIES * self.parsed_bytes);
                reservation.keep(&self.purpose, kept);
                Ok(Reply { value, _reservation: None })
            }
            Wanted::Page(filter) => {
                Ok(Reply { value: filter.parse_bytes(&self.text)?, _reservation: Some(reservation) })
            }
        }
    }
}

/// Words the error with the flag that the operator can raise.
pub fn too_large(error: &TooLarge) -> String {
    format!("it is too large for the shim: {error} (--memory-budget)")
}
