//! Making the simulated cloud misbehave.

use std::{
    cmp::Ordering,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use trowel_sandbox::{Fault, Request, Service, Simulator};

pub fn reply(status: u16, body: &Value) -> Fault {
    Fault::Reply { status, headers: Vec::new(), body: body.as_str().map_or(body.to_string(), str::to_owned) }
}

pub fn neutron_error(r#type: &str, message: &str) -> Value {
    json!({"NeutronError": {"type": r#type, "message": message, "detail": ""}})
}

/// A 500 in the cloud's own format, which says that it has ended the request.
fn internal_error(request: &Request) -> Fault {
    let body = match request.service {
        Service::Aws | Service::Elb => {
            json!("<ErrorResponse><Error><Code>InternalError</Code></Error></ErrorResponse>")
        }
        Service::Efs => json!({"ErrorCode": "InternalServerError", "Message": "broken"}),
        Service::Azure => json!({"error": {"code": "InternalServerError", "message": "broken"}}),
        _ => neutron_error("HTTPInternalServerError", "broken"),
    };
    reply(500, &body)
}

/// Holds the cloud's requests at a chosen point until the test lets them go.
#[derive(Clone, Default)]
pub struct Gate {
    reached: CancellationToken,
    opened: CancellationToken,
}

impl Gate {
    /// Holds the reply to the first POST whose path ends like this. The cloud has acted by then.
    pub fn after_creating(simulator: &Simulator, path: &'static str) -> Self {
        Self::at(simulator, path, Fault::HoldReply)
    }

    /// Holds the first POST whose path ends like this, before the cloud acts.
    pub fn before_creating(simulator: &Simulator, path: &'static str) -> Self {
        Self::at(simulator, path, Fault::HoldRequest)
    }

    fn at(simulator: &Simulator, path: &'static str, hold: fn(BoxFuture<'static, ()>) -> Fault) -> Self {
        let gate = Self::default();
        let mut unused = Some(gate.clone());
        simulator.intercept(move |request| {
            if request.method == "POST"
                && request.path.ends_with(path)
                && let Some(gate) = unused.take()
            {
                hold(gate.hold())
            } else {
                Fault::None
            }
        });
        gate
    }

    pub fn hold(&self) -> BoxFuture<'static, ()> {
        let gate = self.clone();
        Box::pin(async move {
            gate.reached.cancel();
            gate.opened.cancelled().await;
        })
    }

    pub async fn reached(&self) {
        tokio::time::timeout(Duration::from_secs(180), self.reached.cancelled()).await.expect("the request comes");
    }

    pub fn open(&self) {
        self.opened.cancel();
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Crash {
    /// The cloud answers this one request with a 500.
    Refuse,
    /// The cloud acts, and the reply is lost.
    LoseReply,
    /// The cloud acts, the reply is lost, and the cloud is down for the rest of the call.
    LoseReplyAndCloud,
    /// The cloud acts, and the caller dies before the reply.
    KillCaller,
}

impl Crash {
    pub const ALL: [Self; 4] = [Self::Refuse, Self::LoseReply, Self::LoseReplyAndCloud, Self::KillCaller];

    /// Injects this crash at request number `at`. The test must kill the caller once the gate is reached. The returned
    /// function tells whether that request has arrived.
    pub fn arm(self, simulator: &Simulator, at: usize, gate: &Gate) -> impl Fn() -> bool + use<> {
        let count = Arc::new(AtomicUsize::new(0));
        let gate = gate.clone();
        let counted = count.clone();
        simulator.intercept(move |request| match (counted.fetch_add(1, SeqCst).cmp(&at), self) {
            (Ordering::Equal, Self::Refuse) => internal_error(request),
            (Ordering::Equal, Self::KillCaller) => Fault::HoldReply(gate.hold()),
            (Ordering::Equal, _) => Fault::LoseReply,
            (Ordering::Greater, Self::LoseReplyAndCloud) => internal_error(request),
            _ => Fault::None,
        });
        move || count.load(SeqCst) > at
    }
}
