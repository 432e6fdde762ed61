//! What Gardener's maintenance will do to a Shoot because of the edit. That is how a CloudProfile rolls nodes.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trowel_api::json::text_at;

use super::{
    Edit, Remarks, named,
    offers::{self, Offer, Offers},
    workers, workers_mut,
};
use crate::{Cluster, Version};

/// The versions that maintenance gives a pool. `None` stands for no update.
#[derive(Clone, Default, PartialEq)]
struct Update {
    image: Option<String>,
    kubernetes: Option<String>,
    /// A constraint in the CloudProfile could not be read.
    is_uncertain: bool,
}

/// An edited CloudProfile's updates are written into the Shoot. Those that would have come anyway are not the edit's.
/// `profile` is the new CloudProfile's `spec`.
pub fn foresee(shoot: &mut Value, profile: &Value, old: Cluster<'_>, edit: Edit<'_>, remarks: &mut Remarks) {
    let submitted = shoot.clone();
    let mut dates = BTreeSet::new();
    if edit.cloud_profile.is_some() {
        dates.extend([profile, old.profile()].into_iter().flat_map(offers::dates).filter(|date| *date > edit.now));
    }
    let mut control_plane = None;
    for worker in workers_mut(shoot) {
        let name = text_at(worker, "/name").to_owned();
        let Some(before) = named(workers(old.shoot()), &worker["name"]) else { continue };
        let updates_at = |now| {
            let anyway = Update::of(old.shoot(), before, Offers { profile: old.profile(), now });
            (Update::of(&submitted, worker, Offers { profile, now }), anyway)
        };
        let (next, anyway) = updates_at(edit.now);
        let is_first_to_replace = |(next, anyway): (Update, Update)| {
            next.replaces_nodes(&submitted, worker) && !anyway.replaces_nodes(old.shoot(), before)
        };
        if let Some(date) = dates.iter().find(|date| is_first_to_replace(updates_at(**date))) {
            remarks
                .doubt(&name, format!("from {date:.0} on, the CloudProfile makes the Shoot's maintenance update it"));
        }
        let choice = |shoot: &Value, worker: &Value, profile| {
            let offered = Offers { profile, now: edit.now }.image_of(worker);
            json!([
                offered,
                worker["machine"],
                kubernetes_of(shoot, worker),
                shoot["spec"]["maintenance"]["autoUpdate"]
            ])
        };
        if next.is_uncertain && choice(&submitted, worker, profile) != choice(old.shoot(), before, old.profile()) {
            remarks.doubt(&name, "a kubeletVersionConstraint of its image has a form that Trowel does not read");
        } else if next != anyway && edit.cloud_profile.is_some() {
            remarks.notes.extend(
                next.describe().map(|update| format!("the Shoot's next maintenance gives pool {name} {update}")),
            );
            if let Some(version) = next.image {
                worker["machine"]["image"]["version"] = json!(version);
            }
            match next.kubernetes {
                Some(version) if worker["kubernetes"]["version"].is_string() => {
                    worker["kubernetes"]["version"] = json!(version)
                }
                version => control_plane = version.or(control_plane),
            }
        } else if next.replaces_nodes(&submitted, worker) {
            let update = next.describe().unwrap_or_default();
            let with_or_without = if next == anyway { ", with or without this edit" } else { "" };
            remarks.doubt(&name, format!("the Shoot's next maintenance gives it {update}{with_or_without}"));
        }
    }
    if let Some(version) = control_plane {
        shoot["spec"]["kubernetes"]["version"] = json!(version);
    }
}

impl Update {
    fn of(shoot: &Value, worker: &Value, offers: Offers<'_>) -> Self {
        let automatic = &shoot["spec"]["maintenance"]["autoUpdate"];
        let update_kubernetes = |current| {
            next_version(&offers.kubernetes(), current, Strategy::Kubernetes, automatic["kubernetesVersion"] == true)
        };
        let current = kubernetes_of(shoot, worker);
        let mut kubernetes = update_kubernetes(current);
        // A pool is never ahead of its control plane.
        let control_plane = text_at(shoot, "/spec/kubernetes/version");
        let control_plane = update_kubernetes(control_plane).unwrap_or(control_plane);
        if kubernetes.and_then(offers::parse) > offers::parse(control_plane) {
            kubernetes = Some(control_plane).filter(|version| *version != current);
        }

        let strategy = match text_at(offers.image_of(worker), "/updateStrategy") {
            "patch" => Strategy::Patch,
            "minor" => Strategy::Minor,
            _ => Strategy::Major,
        };
        let images = offers::parse(current).and_then(|kubelet| offers.for_maintenance(worker, &kubelet));
        let image = images.as_ref().and_then(|images| {
            next_version(
                images,
                text_at(worker, "/machine/image/version"),
                strategy,
                automatic["machineImageVersion"] == true,
            )
        });
        Self {
            image: image.map(str::to_owned),
            kubernetes: kubernetes.map(str::to_owned),
            is_uncertain: images.is_none(),
        }
    }

    /// A new patch level of Kubernetes replaces no node.
    fn replaces_nodes(&self, shoot: &Value, worker: &Value) -> bool {
        let minor = |text: &str| text.parse::<Version>().ok();
        self.image.is_some()
            || self.kubernetes.as_deref().is_some_and(|new| minor(new) != minor(kubernetes_of(shoot, worker)))
    }

    fn describe(&self) -> Option<String> {
        let image = self.image.as_ref().map(|version| format!("the image version {version}"));
        let kubernetes = self.kubernetes.as_ref().map(|version| format!("Kubernetes {version}"));
        image.into_iter().chain(kubernetes).reduce(|first, second| format!("{first} and {second}"))
    }
}

fn kubernetes_of<'a>(shoot: &'a Value, worker: &'a Value) -> &'a str {
    worker["kubernetes"]["version"].as_str().unwrap_or(text_at(shoot, "/spec/kubernetes/version"))
}

/// How far an update may go.
#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    Kubernetes,
    Patch,
    Minor,
    Major,
}

/// A version that has expired or is no longer offered is updated even if updates are not automatic.
fn next_version<'a>(offers: &[Offer<'a>], current: &str, strategy: Strategy, is_automatic: bool) -> Option<&'a str> {
    let is_forced = offers.iter().all(|offer| offer.text != current || offer.classification == "expired");
    if !is_forced && !is_automatic {
        return None;
    }
    let current = offers::parse(current)?;
    let higher = Vec::from_iter(offers.iter().filter(|offer| offer.version > current));
    let is_same_major = |offer: &Offer<'_>| offer.version.major == current.major;
    let best_of = |is_within: &dyn Fn(&Offer<'_>) -> bool| {
        let usable =
            higher.iter().filter(|offer| is_within(offer) && !["preview", "expired"].contains(&offer.classification));
        offers::best(&Vec::from_iter(usable.map(|offer| (*offer).clone())))
    };
    let automatic =
        best_of(&|offer| is_same_major(offer) && offer.version.minor == current.minor).or_else(|| match strategy {
            Strategy::Kubernetes | Strategy::Patch => None,
            Strategy::Minor => best_of(&is_same_major),
            Strategy::Major => best_of(&|_| true),
        });
    if automatic.is_some() || !is_forced {
        return automatic;
    }

    // Otherwise it goes one step beyond what the strategy allows.
    let step = |offer: &Offer<'_>| match strategy {
        Strategy::Kubernetes => Some(offer.version.minor)
            .filter(|minor| is_same_major(offer) && minor.checked_sub(1) == Some(current.minor)),
        Strategy::Patch => Some(offer.version.minor).filter(|minor| is_same_major(offer) && *minor > current.minor),
        Strategy::Minor => Some(offer.version.major).filter(|major| *major > current.major),
        Strategy::Major => None,
    };
    let released = higher.iter().copied().filter(|offer| offer.classification != "preview");
    let next_step = released.clone().filter_map(step).min()?;
    let in_next_step = released.filter(|offer| step(offer) == Some(next_step));
    offers::highest(in_next_step.clone().filter(|offer| offer.classification != "expired"))
        .or(offers::highest(in_next_step))
}
