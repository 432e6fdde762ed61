//! Reconcile and Restore: the FirewallDeployment, and before it a Firewall for the machine that runs.
//!
//! A new FirewallDeployment allocates a machine unless it finds a Firewall to adopt. So whenever it
//! is missing, metal-api is asked what the cluster has. That one rule serves a restore, a restore
//! from a state that is out of date, and a cluster from before FCM.

use itertools::Itertools;
use serde_json::{Value, json};
use trowel_actuator::worker::{Flow, Phase, WorkerContext};
use trowel_api::{
    Operation, is_deleting,
    json::text_at,
    names, owner, patch,
    v1::{Change, ChangeRecord, Query},
};
use trowel_cloud::Kind;

use super::{
    state,
    wait::{FIREWALL, wait_for_fcm},
};
use crate::{
    client::Machine,
    gardener::{
        SavedFirewalls,
        fcm::Fcm,
        firewall::{RECONCILE_ANNOTATION, SSH_LABELS, SSH_PUBLIC_KEY, replacing_the_firewall},
        infrastructure::former_firewall,
        worker::{MetalConnection, Site},
    },
};

/// Of the Firewalls that it adopts, FCM keeps the one with the highest weight.
const WEIGHT_ANNOTATION: &str = "firewall.metal-stack.io/weight";

pub fn ssh_keys(cx: &WorkerContext<'_>) -> Query {
    let labelled = SSH_LABELS.into_iter().fold(cx.objects.all("v1", "Secret"), Query::labelled);
    Query { keys: vec![SSH_PUBLIC_KEY.to_owned()], ..labelled }
}

pub async fn ensure(
    cx: &mut WorkerContext<'_>,
    site: &Site<'_>,
    connection: &MetalConnection<'_>,
    network: &str,
) -> Flow {
    let Some(live) = Fcm::of(cx.call).deployment() else { return create(cx, site, connection, network).await };
    let wanted = site.firewall(network, ssh_key(cx), &live["spec"]["template"]["spec"])?;
    if is_deleting(live) {
        return wait_for_fcm(cx, "delete the former FirewallDeployment", &[]);
    }
    let Some((merge, causes)) = wanted.update(live) else { return request_fcm_reconcile(cx, live) };
    let replaces = !causes.is_empty();
    if !may_write(cx, false)? {
        return Ok(());
    }
    // A set that was made from the new template would adopt the old machine, and never replace it.
    let firewalls = Fcm::of(cx.call).firewalls();
    if replaces && !firewalls.is_empty() && firewalls.iter().all(|firewall| owner(firewall, "FirewallSet").is_none()) {
        wait_for_fcm(cx, "adopt the running firewall", &[])?;
    }
    let reason =
        if replaces { "replace the firewall" } else { "its settings have changed; the firewall is not replaced" };
    // FCM may have updated the image since we read it.
    let change = Change::patch(live, "", &merge, reason).if_unchanged(live);
    if !replaces {
        cx.change([change]);
        return Ok(());
    }
    let running = firewalls.iter().map(|firewall| names(firewall).1).join(" ");
    let record = ChangeRecord::new("replace", "firewall", names(live).1, &running, &causes);
    cx.change([cx.recorded(replacing_the_firewall(change), record)]);
    Ok(())
}

/// FCM looks by itself only every ten minutes, so each request for a reconcile is passed on to it.
fn request_fcm_reconcile(cx: &mut WorkerContext<'_>, live: &Value) -> Flow {
    if !begins_a_request(cx) || !live["metadata"]["annotations"][RECONCILE_ANNOTATION].is_null() {
        return Ok(());
    }
    let fcm = Fcm::of(cx.call);
    cx.need([fcm.controller_query()])?;
    // Its webhook would refuse the write, and it looks at everything when it starts.
    if !fcm.is_down() {
        let merge = json!({"metadata": {"annotations": {RECONCILE_ANNOTATION: "true"}}});
        cx.change([Change::patch(live, "", &merge, "pass the request for a reconcile on")]);
    }
    Ok(())
}

/// Whether this is the first call for a new reconcile request.
///
/// A caller reports `Processing` before its first call, unless it only verifies. A retry also has a last error, and a
/// pass that another shim resumes has what it waits for in the description, after a colon.
pub fn begins_a_request(cx: &WorkerContext<'_>) -> bool {
    let status = &cx.call.object["status"];
    !cx.call.dry_run
        && cx.phase() == Phase::Start
        && (cx.call.read_only || status["lastOperation"]["state"] == "Processing")
        && status["lastError"].is_null()
        && !text_at(status, "/lastOperation/description").contains(':')
}

async fn create(cx: &mut WorkerContext<'_>, site: &Site<'_>, connection: &MetalConnection<'_>, network: &str) -> Flow {
    // Asked for first, so that metal-api is not asked twice.
    cx.need(readiness(cx))?;
    let saved = state::open(cx).unwrap_or_else(|fault| {
        cx.warn(format!("{fault}, so only metal-api's word on the firewall counts"));
        SavedFirewalls::default()
    });
    let known = KnownFirewalls::of(cx, &saved);
    let machines = site.firewall_machines(connection, |machines| known.agrees_with(machines)).await;
    let mut machines = choose(cx, cx.answer(machines)?, &known)?;
    // In mid-replacement, the traffic goes to the one with the shortest distance.
    machines.sort_by_key(|machine| saved.get(machine.name()).and_then(|firewall| firewall["distance"].as_u64()));
    let spec_of = |machine: &Machine| {
        saved.get(machine.name()).map_or_else(|| machine.as_spec(), |firewall| firewall["spec"].clone())
    };
    let running = machines.first().map(spec_of).unwrap_or_default();
    let wanted = site.firewall(network, ssh_key(cx), &running)?;
    if !may_write(cx, true)? {
        return Ok(());
    }

    let existing = Fcm::of(cx.call).firewalls();
    let namespace = cx.objects.namespace;
    let mut adopted = Vec::new();
    for (index, machine) in machines.iter().enumerate() {
        if existing.iter().any(|firewall| names(firewall).1 == machine.name()) {
            continue;
        }
        let mut firewall = saved.get(machine.name()).unwrap_or_else(|| wanted.adopting(machine));
        let is_preferred = index == 0 && machines.len() > 1;
        let annotations = json!({WEIGHT_ANNOTATION: is_preferred.then_some("1")});
        // FCM adds its own finalizer, and nobody here would remove another.
        let metadata = json!({"namespace": namespace, "finalizers": null, "annotations": annotations});
        patch::apply(&mut firewall, &json!({"metadata": metadata}));
        adopted.push(Change::create(&patch::pruned(&firewall), &format!("keep the firewall machine {}", machine.id)));
    }
    if !adopted.is_empty() {
        cx.change(adopted);
        cx.look_again(FIREWALL, "the running firewall is taken over")?;
    }
    let deployment = wanted.deployment(&running);
    let is_outdated = wanted.update(&deployment).is_some();
    let reason = match (machines.is_empty(), is_outdated) {
        (true, _) => "the cluster needs a firewall",
        (false, false) => "it adopts the running firewall",
        (false, true) => "it adopts the running firewall, and is then changed to replace the firewall",
    };
    let change = Change::create(&deployment, reason);
    cx.change([if is_outdated && !machines.is_empty() { replacing_the_firewall(change) } else { change }]);
    if is_outdated { cx.look_again(FIREWALL, "the running firewall is adopted") } else { Ok(()) }
}

/// What the seed says about the cluster's firewall machines.
struct KnownFirewalls<'a> {
    saved: &'a SavedFirewalls,
    /// The ID of a firewall machine from before FCM, or empty.
    former: &'a str,
    /// The Firewall objects.
    existing: Vec<&'a Value>,
    /// The cluster has had nodes, and so a firewall, even if nothing names it.
    has_run: bool,
}

impl<'a> KnownFirewalls<'a> {
    fn of<'s: 'a>(cx: &WorkerContext<'s>, saved: &'a SavedFirewalls) -> Self {
        Self {
            saved,
            former: former_firewall(&state::infrastructure(cx)["status"]["providerStatus"]),
            existing: Fcm::of(cx.call).firewalls(),
            has_run: cx.call.operation == Operation::Restore || !cx.status()["machineDeployments"].is_null(),
        }
    }

    fn has(&self, machine: &Machine) -> bool {
        machine.id == self.former
            || self.saved.has(machine.name())
            || self.existing.iter().any(|firewall| names(firewall).1 == machine.name())
    }

    /// Whether a search shows what the seed leads one to expect. If not, it may be stale, and acting on it would
    /// allocate a second firewall.
    fn agrees_with(&self, machines: &[Machine]) -> bool {
        let names_none = self.saved.is_empty() && self.former.is_empty() && self.existing.is_empty();
        if names_none {
            !self.has_run || !machines.is_empty()
        } else {
            machines.iter().any(|machine| self.has(machine))
        }
    }
}

/// FCM frees all but one of the Firewalls that it adopts, so of several machines only those count
/// that the cluster is known to have used.
fn choose(cx: &mut WorkerContext<'_>, machines: Vec<Machine>, known: &KnownFirewalls<'_>) -> Flow<Vec<Machine>> {
    let (known, others): (Vec<_>, Vec<_>) = machines.into_iter().partition(|machine| known.has(machine));
    let naming_others = |what| Kind::Blocked.because(what).with_blockers(others.iter().map(Machine::blocker).collect());
    match (known.len(), others.len()) {
        (0, 0 | 1) => return Ok(others),
        (0, _) => {
            return Err(
                naming_others("nothing says which of its firewalls the cluster uses; free all but that one").into()
            );
        }
        (_, 0) => {}
        _ => cx.warn(naming_others("these bear the cluster's tag too, and are left alone").to_string()),
    }
    Ok(known)
}

/// Waits until FCM's webhooks can judge a write. `false` if FCM has gone to sleep with the Shoot:
/// the write is then made on waking.
fn may_write(cx: &WorkerContext<'_>, creating: bool) -> Flow<bool> {
    let fcm = Fcm::of(cx.call);
    cx.need(readiness(cx))?;
    if fcm.is_down() && cx.cluster().hibernation_enabled() {
        return Ok(false);
    }
    if fcm.is_down() || (cx.call.operation == Operation::Restore && !fcm.is_ready()) {
        wait_for_fcm(cx, "start", &[])?;
    }
    // Only on creation does the webhook fill in the user data, without which no firewall boots.
    if creating && !fcm.has_mutating_webhook() {
        wait_for_fcm(cx, "have its MutatingWebhookConfiguration", &[])?;
    }
    Ok(true)
}

fn readiness(cx: &WorkerContext<'_>) -> [Query; 2] {
    let [mutating, _] = Fcm::of(cx.call).webhook_queries();
    [Fcm::of(cx.call).controller_query(), mutating]
}

/// The cluster's newest public SSH key. A Shoot without SSH access has none.
fn ssh_key<'a>(cx: &WorkerContext<'a>) -> Option<&'a str> {
    let dated = |secret: &'a Value| {
        Some((secret["metadata"]["labels"]["issued-at-time"].as_str()?.parse::<i64>().ok()?, names(secret).1))
    };
    let (_, newest) = cx.call.observed.find(&ssh_keys(cx)).into_iter().filter_map(dated).max()?;
    std::str::from_utf8(cx.objects.secret(newest)?.value(SSH_PUBLIC_KEY)?).ok()
}
