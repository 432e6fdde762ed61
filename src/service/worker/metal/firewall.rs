//! Reconcile and Restore: the FirewallDeployment, and before it a Firewall for the machine that runs.
//!
//! A new FirewallDeployment allocates a machine unless it finds a Firewall to adopt. So whenever it
//! is missing, metal-api is asked what the cluster has. That one rule serves a restore, a restore
//! from a state that is out of date, and a cluster from before FCM.

use serde_json::{Value, json};
use trowel_api::{
    Operation, is_deleting, names, patch,
    v1::{Change, Query},
};
use trowel_cloud::{
    Kind,
    metal::{
        Machine, SavedFirewalls,
        infrastructure::former_firewall,
        worker::{Line, Site},
    },
};
use trowel_gardener::firewall::{SSH_LABELS, SSH_PUBLIC_KEY};

use super::{FIREWALL, state, wait_for_fcm};
use crate::{
    fcm::Fcm,
    worker::{
        objects::owner,
        step::{Flow, Step},
    },
};

/// Of the Firewalls that it adopts, FCM keeps the heaviest.
const WEIGHT_ANNOTATION: &str = "firewall.metal-stack.io/weight";

pub fn ssh_keys(step: &Step<'_>) -> Query {
    let labelled = SSH_LABELS.into_iter().fold(step.seen.all("v1", "Secret"), Query::labelled);
    Query { keys: vec![SSH_PUBLIC_KEY.to_owned()], ..labelled }
}

pub async fn ensure(step: &mut Step<'_>, site: &Site<'_>, line: &Line<'_>, network: &str) -> Flow {
    let Some(live) = Fcm::of(step.call).deployment() else { return create(step, site, line, network).await };
    let wish = site.firewall(network, ssh_key(step), &live["spec"]["template"]["spec"])?;
    if is_deleting(live) {
        return wait_for_fcm(step, "delete the former FirewallDeployment", &[]);
    }
    let Some((merge, replaces)) = wish.update(live) else { return Ok(()) };
    if !may_write(step, false)? {
        return Ok(());
    }
    // A set that was made from the new template would adopt the old machine, and never replace it.
    let firewalls = Fcm::of(step.call).firewalls();
    if replaces && !firewalls.is_empty() && firewalls.iter().all(|firewall| owner(firewall, "FirewallSet").is_none()) {
        wait_for_fcm(step, "adopt the running firewall", &[])?;
    }
    let reason = if replaces {
        trowel_gardener::firewall::REPLACES
    } else {
        "its settings have changed; the firewall is not replaced"
    };
    // FCM may have updated the image since we read it.
    step.change([Change::patch(live, "", &merge, reason).if_unchanged(live)]);
    Ok(())
}

async fn create(step: &mut Step<'_>, site: &Site<'_>, line: &Line<'_>, network: &str) -> Flow {
    // Asked for first, so that metal-api is not asked twice.
    step.need(readiness(step))?;
    let saved = state::open(step).unwrap_or_else(|fault| {
        step.warn(format!("{fault}, so only metal-api's word on the firewall counts"));
        SavedFirewalls::default()
    });
    let machines = site.firewall_machines(line).await;
    let mut machines = choose(step, step.answer(machines)?, &saved)?;
    // In mid-replacement, the traffic goes to the one with the shortest distance.
    machines.sort_by_key(|machine| saved.get(machine.name()).and_then(|firewall| firewall["distance"].as_u64()));
    let spec_of =
        |machine: &Machine| saved.get(machine.name()).map_or_else(|| machine.as_spec(), |it| it["spec"].clone());
    let running = machines.first().map(spec_of).unwrap_or_default();
    let wish = site.firewall(network, ssh_key(step), &running)?;
    if !may_write(step, true)? {
        return Ok(());
    }

    let (existing, namespace) = (Fcm::of(step.call).firewalls(), step.seen.namespace);
    let adopt = |(index, machine): (usize, &Machine)| {
        let mut firewall = saved.get(machine.name()).unwrap_or_else(|| wish.adopting(machine));
        let annotations = json!({WEIGHT_ANNOTATION: (index == 0 && machines.len() > 1).then_some("1")});
        // FCM adds its own finalizer, and nobody here would remove another.
        let metadata = json!({"namespace": namespace, "finalizers": null, "annotations": annotations});
        patch::apply(&mut firewall, &json!({"metadata": metadata}));
        let is_missing = existing.iter().all(|firewall| names(firewall).1 != machine.name());
        is_missing
            .then(|| Change::create(&patch::pruned(&firewall), &format!("keep the firewall machine {}", machine.id)))
    };
    let adopted: Vec<_> = machines.iter().enumerate().filter_map(adopt).collect();
    if !adopted.is_empty() {
        step.change(adopted);
        step.look_again(FIREWALL, "the running firewall is taken over")?;
    }
    let deployment = wish.deployment(&running);
    let is_outdated = wish.update(&deployment).is_some();
    let reason = match (machines.is_empty(), is_outdated) {
        (true, _) => "the cluster needs a firewall",
        (false, false) => "it adopts the running firewall",
        (false, true) => "it adopts the running firewall, and is then changed to replace the firewall",
    };
    step.change([Change::create(&deployment, reason)]);
    if is_outdated { step.look_again(FIREWALL, "the running firewall is adopted") } else { Ok(()) }
}

/// FCM frees all but one of the Firewalls that it adopts, so of several machines only those count
/// that the cluster is known to have used.
fn choose(step: &mut Step<'_>, machines: Vec<Machine>, saved: &SavedFirewalls) -> Flow<Vec<Machine>> {
    let former = former_firewall(&state::infrastructure(step)["status"]["providerStatus"]);
    let existing = Fcm::of(step.call).firewalls();
    let (known, others): (Vec<_>, Vec<_>) = machines.into_iter().partition(|machine| {
        machine.id == former || saved.has(machine.name()) || existing.iter().any(|it| names(it).1 == machine.name())
    });
    let doubt = |what| Kind::Blocked.because(what).with_blockers(others.iter().map(Machine::blocker).collect());
    match (known.len(), others.len()) {
        (0, 0 | 1) => return Ok(others),
        (0, _) => {
            return Err(doubt("nothing says which of its firewalls the cluster uses; free all but that one").into());
        }
        (_, 0) => {}
        _ => step.warn(doubt("these bear the cluster's tag too, and are left alone").to_string()),
    }
    Ok(known)
}

/// Waits until FCM's webhooks can judge a write. `false` if FCM has gone to sleep with the Shoot:
/// the write is then made on waking.
fn may_write(step: &Step<'_>, creating: bool) -> Flow<bool> {
    let fcm = Fcm::of(step.call);
    step.need(readiness(step))?;
    if fcm.is_down() && step.cluster().hibernation_enabled() {
        return Ok(false);
    }
    if fcm.is_down() || (step.call.operation == Operation::Restore && !fcm.is_ready()) {
        wait_for_fcm(step, "start", &[])?;
    }
    // Only on creation does the webhook fill in the user data, without which no firewall boots.
    if creating && !fcm.has_mutating_webhook() {
        wait_for_fcm(step, "have its MutatingWebhookConfiguration", &[])?;
    }
    Ok(true)
}

fn readiness(step: &Step<'_>) -> [Query; 2] {
    let [mutating, _] = Fcm::of(step.call).webhook_queries();
    [Fcm::of(step.call).controller_query(), mutating]
}

/// The newest. A Shoot without SSH access has none.
fn ssh_key<'a>(step: &Step<'a>) -> Option<&'a str> {
    let dated = |secret: &'a Value| {
        Some((secret["metadata"]["labels"]["issued-at-time"].as_str()?.parse::<i64>().ok()?, names(secret).1))
    };
    let (_, newest) = step.call.observed.find(&ssh_keys(step)).into_iter().filter_map(dated).max()?;
    std::str::from_utf8(step.seen.secret(newest)?.value(SSH_PUBLIC_KEY)?).ok()
}
