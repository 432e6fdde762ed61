//! The short way to answer gardenlet's periodic request for an object that needs nothing: no read of the object, and
//! no `Processing`.
//!
//! The object comes from the watch, and may be stale. So nothing is written, to the cloud or to Kubernetes, until the
//! pass has found nothing to do. The first write then holds only if the object is still at that version. On anything
//! unusual the request stays as it is, and an ordinary run serves it.

use std::time::Duration;

use serde_json::{Value, json};
use trowel_api::{
    Actuator, FieldFilter, Found, Operation,
    call_loop::{CallLoop, End, Objects, View},
    json, patch,
    v1::{Change, ObjectRef, Query},
};
use trowel_gardener::{Cluster, Extension};

use super::{Shim, conditions, operation, ownership, pause, rules, status::Writer, subject};
use crate::{
    SeedClient,
    attempt::Attempt,
    guarded,
    kinds::Kind,
    policy::{Policy, Write},
    queue::Key,
    reply::Wanted,
    seed,
};

/// Meanwhile the object does not show that its request has been noticed, and annotating it again changes nothing.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Why an ordinary run is needed.
type Reason = Box<dyn std::error::Error + Send + Sync>;

/// Returns whether the request has been answered. `text` is the object, as the watch delivered it.
pub async fn answer(shim: &Shim, actuator: Actuator, key: &Key, text: Vec<u8>) -> bool {
    let answered = try_to_answer(shim, actuator, key, text).await;
    answered.inspect_err(|reason| tracing::debug!("the request needs a full pass: {reason}")).is_ok()
}

async fn try_to_answer(shim: &Shim, actuator: Actuator, key: &Key, text: Vec<u8>) -> Result<(), Reason> {
    let place = Kind::from(actuator).at(&key.namespace, &key.name);
    let parsed = seed::parse("parse the watch event", text, Wanted::Object(FieldFilter::OBJECT), place).await?;
    let subject: Extension = json::decode("", &parsed.value)?;
    // Such a type passes each request on to the controller of those kinds, which is a write.
    if !rules::followed_kinds(&subject).is_empty() {
        return Err("its type has objects of other kinds".into());
    }
    let mut writer = Writer::new(&shim.seed, actuator, parsed.value, &subject);
    let is_at_rest = writer.has_finalizer()
        && subject.status.last_error.is_none()
        && !pause::may_be_news(shim, &writer.object)
        && ownership::is_settled(shim, actuator, &writer.object, &subject.spec.r#type).await;
    if !is_at_rest {
        return Err("the object is not at rest".into());
    }
    let cluster = shim.cluster_of(&subject).await?.ok_or("there is no Cluster")?;
    if Cluster(&cluster).pause().is_some() || Cluster(&cluster).shoot_failed() {
        return Err("the Shoot is paused, or has failed".into());
    }
    subject::reserve_for_zones(&subject).await?;

    let call_loop = CallLoop {
        queries: operation::first_queries(actuator, &subject),
        periodic: true,
        read_only: true,
        ..CallLoop::new(actuator, Operation::Reconcile, Some(&cluster))
    };
    let policy = rules::policy(actuator, &subject, Cluster(&cluster), Operation::Reconcile);
    let mut unwritten = Unwritten { seed: &shim.seed, policy, subject: writer.object.clone() };
    let called = tokio::time::timeout(TIME_LIMIT, call_loop.run(&shim.service, &mut unwritten, drop)).await?;
    let report = called.map_err(|error| error.to_string())?;
    if !matches!(report.end, End::Done) || !conditions::are_settled(&unwritten.subject, &report.pools) {
        return Err("there is something to do, or to report".into());
    }
    if pause::may_be_news(shim, &writer.object) {
        return Err("the Shoot has been paused".into());
    }

    let status = patch::replacing(&[&writer.object["status"]], &unwritten.subject["status"]);
    writer.verified(status.unwrap_or(json!({}))).await?;
    Attempt::default().answered(&shim.seed, &writer.object, &report);
    shim.metrics.forget_drift(actuator, |other| other == key);
    shim.metrics.count(actuator, Operation::Reconcile, "succeeded");
    Ok(())
}

/// Reads live. Changes to the subject's status are made to a copy, and any other change ends the loop.
struct Unwritten<'a> {
    seed: &'a SeedClient,
    policy: Policy,
    subject: Value,
}

impl View for Unwritten<'_> {
    type Error = Reason;

    fn subject(&self) -> &Value {
        &self.subject
    }

    async fn fetch(&self, queries: &[Query]) -> Result<Vec<Found>, Reason> {
        Ok(guarded::fetch(self.seed, &self.policy, queries).await?)
    }
}

impl Objects for Unwritten<'_> {
    async fn apply(&mut self, changes: &[Change]) -> Result<(), Reason> {
        for change in changes {
            let is_own = change.target == Some(ObjectRef::of(&self.subject));
            match is_own.then(|| self.policy.write(change, &self.subject)).transpose()? {
                Some(Write::Patch { subresource: "status", merge }) => {
                    patch::apply(&mut self.subject, &merge);
                }
                _ => return Err(format!("it would {change}").into()),
            }
        }
        Ok(())
    }
}
