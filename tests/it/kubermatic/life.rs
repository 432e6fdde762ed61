//! What holds on every cloud, from the first pass to the last.

use serde_json::{Value, json};
use trowel_api::{
    Found,
    Operation::{Delete, Reconcile},
    call_loop::{self, CallLoop, End, Objects, View},
    memory::Memory,
    time,
    v1::{Change, Observed, Query},
};
use trowel_sandbox::Fault;

use super::on_every_cloud;
use crate::support::{
    assert_contains,
    faults::reply,
    kubermatic::{CLOUDS, Site, legacy::Era},
    world::Reply,
};

on_every_cloud!(
    a_dry_run_says_what_is_then_done_and_a_deletion_leaves_nothing,
    ownership_is_stored_before_anything_is_created,
    node_ports_follow_the_spec_even_after_a_takeover,
    a_manifest_with_no_finalizers_deletes_its_own_and_no_neighbours,
);

async fn a_dry_run_says_what_is_then_done_and_a_deletion_leaves_nothing(mut site: Site) {
    let empty = site.census().await;
    let planned = site.dual_stack().plan(Reconcile).await.done().cloud_changes();
    assert!(planned.len() >= 6 && planned.iter().all(|change| change.starts_with("created")));
    assert_eq!(site.reconcile().await.cloud_changes(), planned);
    site.assert_settled().await;

    let planned = site.plan(Delete).await.done().cloud_changes();
    assert_eq!(site.delete().await.cloud_changes(), planned);
    assert_eq!(site.census().await, empty);
}

/// An update of the Cluster can be lost, and whatever was created before it would then have no recorded owner.
async fn ownership_is_stored_before_anything_is_created(mut site: Site) {
    let before = site.inventory().await;
    let unclaimed = site.cluster.clone();
    // The patch is lost twice, and then stored.
    for _ in 0..3 {
        site.cluster = unclaimed.clone();
        let report = site.call(Reconcile, false, None).await;
        assert!(matches!(report.end, End::Wait(wait) if wait.delay.is_none()));
        assert_eq!((site.inventory().await, site.writes().len()), (before.clone(), 0));
    }
    let claimed = site.claims().join(" ");
    site.reconcile().await;
    assert_eq!(site.claims().join(" "), claimed);
}

async fn node_ports_follow_the_spec_even_after_a_takeover(mut site: Site) {
    site.build_as_go_does(Era::Today).await;
    site.reconcile().await;
    let open = async |site: &Site| {
        let rules = site.lines("rule").await.into_iter().filter(|rule| rule.contains(" 3"));
        let mut ends: Vec<_> = rules.map(|rule| rule[rule.find(" 3").unwrap() + 1..].replace("-32767", "")).collect();
        ends.sort();
        ends.dedup();
        ends
    };
    assert_eq!(open(&site).await, ["30000 0.0.0.0/0"]);
    assert_eq!(site.node_ports_from(&["192.0.2.0/24"]).reconcile().await.cloud_changes(), ["updated security group"]);
    assert_eq!(open(&site).await, ["30000 192.0.2.0/24"]);
    site.amend(json!({"spec": {"componentsOverride": {"apiserver": {"nodePortRange": "31000-32767"}}}}));
    site.node_ports_from(&["198.51.100.7/24"]).reconcile().await;
    assert_eq!(open(&site).await, ["31000 198.51.100.0/24"]);
    site.assert_settled().await;
}

async fn a_manifest_with_no_finalizers_deletes_its_own_and_no_neighbours(mut site: Site) {
    let mut longer = site.clone().named(&format!("{}-a", site.name()));
    longer.reconcile().await;
    let before = longer.census().await;
    let manifest = site.cluster.clone();
    site.reconcile().await;
    site.cluster = manifest;
    site.run_as_it_is(Delete).await.done();
    assert_eq!(longer.census().await, before);
    longer.assert_settled().await;
}

#[tokio::test]
async fn a_deletion_waits_for_load_balancers_volumes_and_nodes_and_keeps_their_finalizers() {
    let mut site = Site::simulated("aws").await;
    let held = ["cleanup-in-cluster-lb", "cleanup-in-cluster-pv", "cleanup-namespace", "delete-nodes"];
    let held = held.map(|name| format!("kubermatic.k8c.io/{name}"));
    site.amend(json!({"metadata": {"finalizers": held}})).reconcile().await;
    site.amend(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})).simulator().take_requests();
    for (gone, awaited) in
        [(0, "load balancers, volumes, nodes"), (1, "cluster's volumes, nodes"), (3, "cluster's nodes")]
    {
        let End::Wait(wait) = site.call(Delete, false, None).await.end else { panic!("it does not wait") };
        assert_eq!(time::delay(wait.delay).as_secs(), 5);
        assert_contains(wait.message, awaited);
        site.cluster["metadata"]["finalizers"].as_array_mut().unwrap().retain(|name| *name != held[gone]);
    }
    assert!(site.simulator().take_requests().is_empty());
    site.delete().await;
    assert_eq!(site.cluster["metadata"]["finalizers"], json!([held[2]]));
}

#[tokio::test]
async fn a_deletion_that_owns_nothing_or_is_forced_needs_no_datacenter_and_no_credentials() {
    for key in CLOUDS {
        let mut site = Site::simulated(key).await;
        let mut fresh = site.neighbour();
        fresh.credentials(json!(null)).amend(json!({"spec": {"cloud": {"dc": "gone"}}})).delete().await;
        assert!(site.simulator().take_requests().is_empty());

        site.reconcile().await;
        let mut objects = Memory::new(site.cluster.clone(), []);
        let _ = site.simulator().take_requests();
        let forced = CallLoop { force: true, context: None, ..site.step(Delete) };
        let report = forced.run(&site.service.client, &mut objects, drop).await.unwrap();
        assert_contains(&report.warnings[0], "whatever the cluster has in the cloud stays");
        assert_eq!(objects.subject["metadata"]["finalizers"], json!([]));
        assert!(site.simulator().take_requests().is_empty());
    }
}

/// A Cluster that somebody else has always written first.
struct Contested(Memory);

impl View for Contested {
    type Error = String;

    fn subject(&self) -> &Value {
        &self.0.subject
    }

    async fn fetch(&self, queries: &[Query]) -> Result<Vec<Found>, String> {
        self.0.fetch(queries).await
    }
}

impl Objects for Contested {
    async fn apply(&mut self, changes: &[Change]) -> Result<(), String> {
        if changes.iter().all(Change::is_about_pending_creates) {
            self.0.apply(changes).await
        } else {
            Err("conflict".to_owned())
        }
    }
}

#[tokio::test]
async fn a_conflict_does_not_hide_that_a_write_may_yet_land() {
    let mut site = Site::simulated("openstack").await;
    site.call(Reconcile, false, None).await;
    site.simulator().intercept(|request| {
        if request.method == "POST" && request.path.ends_with("/routers") {
            reply(504, &json!("timeout"))
        } else {
            Fault::None
        }
    });
    let mut objects = Contested(Memory::new(site.cluster.clone(), [site.secret.clone()]));
    let ended = site.step(Reconcile).run(&site.service.client, &mut objects, drop).await;
    assert!(matches!(ended, Err(call_loop::Error::Objects(_))));

    site.cluster = objects.0.subject;
    let report = site.call(Reconcile, false, None).await;
    assert!(matches!(report.end, call_loop::End::Wait(wait) if wait.message.contains("may still be carried out")));
}

#[tokio::test]
async fn one_call_by_hand_with_inline_credentials_does_it_all() {
    for key in CLOUDS {
        let mut site = Site::simulated(key).await;
        let mut inline = site.secret["stringData"].clone();
        inline["accessKeyID"] = inline["accessKeyId"].take();
        site.set(inline).set(json!({"credentialsReference": null}));
        let request = site.step(Reconcile).request(&site.cluster, Observed { complete: true, ..Observed::default() });
        let reply = Reply::read(site.service.client.call(Reconcile, request).await.unwrap()).await.done();

        let mut objects = Memory::new(site.cluster.clone(), []);
        for change in &reply.outcome.changes {
            objects.change(change).unwrap();
        }
        site.cluster = objects.subject;
        site.assert_settled().await;
    }
}

#[tokio::test]
async fn a_provider_with_no_cloud_work_is_done_and_one_that_is_not_served_is_refused() {
    let mut site = Site::simulated("aws").await;
    let listed = site.service.client.providers().await.unwrap().cluster_types;
    assert!(listed.contains(&"hetzner".to_owned()) && !listed.contains(&"vsphere".to_owned()));

    site.datacenter(json!({"aws": null, "hetzner": {}})).amend(json!({"status": {"cloudMigrationRevision": 0}}));
    site.reconcile().await;
    assert_eq!((&site.cluster["status"], site.claims()), (&json!({"cloudMigrationRevision": 2}), vec![]));

    site.datacenter(json!({"hetzner": null, "vsphere": {}}));
    let refused =
        site.step(Reconcile).run(&site.service.client, &mut Memory::new(site.cluster.clone(), []), drop).await;
    assert_contains(refused.err().unwrap().to_string(), "(InvalidArgument): cluster.spec.cloud: vsphere is not served");
    assert!(site.simulator().take_requests().is_empty());
}
